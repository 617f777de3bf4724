#!/bin/bash
# `deskgate image upgrade` puts this on a CD, beside the new helper. The guest runs it there, as root.
install -m 755 helper* /usr/lib/deskgate
