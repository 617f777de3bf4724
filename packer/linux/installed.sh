#!/bin/bash
# The guest switches itself off whether or not install.sh succeeded; its console says which.
set -euo pipefail
work=$1

if ! grep -q '^deskgate: installed' "$work/install.log"; then
    tail -n 30 "$work/install.log" >&2
    echo "install.sh failed; the rest is in $work/install.log" >&2
    exit 1
fi
rm -r "$work"
