#!/bin/bash
# Tryton falls back to a public demo server and knows where to ask for updates. This image
# must name no host but the ERP, even if its configuration is lost.
set -euo pipefail
cd /usr/lib/python3/dist-packages/tryton
sources=(config.py gui/window/dblogin.py gui/window/about.py)
sed -i -E \
    -e "s|'demo%s\.tryton\.org' % short_version|'erp.test:8000'|" \
    -e "s|'https?://[a-z]+\.tryton\.org/'|''|" "${sources[@]}"
if grep tryton.org "${sources[@]}"; then
    exit 1
fi
python3 -m compileall -q "${sources[@]}"
test -f /home/desktop/.config/tryton/6.0/profiles.cfg
