#!/bin/bash
# Unpacks Debian 12's Tryton server into FOLDER. Client and server must be of one series,
# whatever the host runs; unpacking needs no root and starts no system service.
set -euo pipefail
umask 022
mmdebstrap --mode=chrootless --skip=check/chrootless --variant=extract --architectures=amd64 \
    --include=python3,tryton-server,tryton-modules-stock,tryton-proteus \
    bookworm "$1" ${DESKGATE_DEBIAN_MIRROR:+"$DESKGATE_DEBIAN_MIRROR"}
