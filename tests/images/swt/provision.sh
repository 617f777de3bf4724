#!/bin/sh
javac -cp /opt:/usr/share/java/swt4.jar /opt/SwtOrder.java
