#!/bin/sh
# Usage: chromium.sh SITE
set -eu
browser=$(command -v chromium || command -v chromium-browser || command -v google-chrome)
profile=$(mktemp -d) page=$1page.html
trap 'rm -rf "$profile"' EXIT
if [ "$(id -u)" = 0 ]; then set -- --no-sandbox; else set --; fi
"$browser" "$@" --headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update \
    --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE localhost' --user-data-dir="$profile" --dump-dom "$page"
