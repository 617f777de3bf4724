#!/bin/sh
# Runs the Python that install.sh unpacked into FOLDER. Usage: python.sh FOLDER ARGUMENT...
root=$1
shift
libraries=$root/lib/x86_64-linux-gnu:$root/usr/lib/x86_64-linux-gnu
PYTHONHOME=$root/usr PYTHONPATH=$root/usr/lib/python3/dist-packages PYTHONNOUSERSITE=1 \
    exec "$root/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" --library-path "$libraries" \
    "$root/usr/bin/python3.11" "$@"
