#!/bin/bash
# Builds just what `make demo` runs, and the guest's disk meanwhile.
# Usage: build-demo.sh PROGRAMS tryton|gnucash with-console|without-console CARGO_FLAG...
set -euo pipefail
cd "$(dirname "$0")/.."
programs=$1 app=$2 console=$3
shift 3
umask 022

image=goods-receipt
if [ "$app" = gnucash ]; then image=gnucash; fi
home=${XDG_DATA_HOME:-$HOME/.local/share}/deskgate
if [ "$(id -u)" = 0 ]; then home=/var/lib/deskgate; fi
home=${DESKGATE_HOME:-$home}

# A home that exists may be the service's, and has its layers already. If this fails, the demo tries again and says why.
if [ ! -e "$home" ] && mkdir -p "$home/layers"; then
    read -ra packages < <(sed -n 's/^packages = //p' "golden-images/$image/image.toml" | tr -d '[]",')
    echo "Installing the guest's packages meanwhile (log: $home/layers/first.log)"
    ONLY_LAYERS=1 LAYERS=$(readlink -f "$home/layers") bash golden-images/base/build.sh \
        "golden-images/$image" golden-images/base "" "${packages[@]}" >"$home/layers/first.log" 2>&1 &
fi
trap wait EXIT

# A first build gains nothing from it, and takes longer.
if [ ! -e "$programs/deskgate" ]; then export CARGO_INCREMENTAL=0; fi
cargo build "$@" --bin deskgate
if [ "$console" = with-console ] && [ -n "${DISPLAY:-}${WAYLAND_DISPLAY:-}" ]; then
    "$programs/deskgate" demo --app "$app" --prepare &
    cargo build "$@" --bin deskgate-console
fi
