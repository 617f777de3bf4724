#!/bin/sh
javac -cp /opt /opt/SwingOrder.java
