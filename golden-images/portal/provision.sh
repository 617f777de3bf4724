#!/bin/bash
# Chromium keeps its own store of authorities, which must be there before it starts.
set -euo pipefail
/usr/lib/deskgate/as-desktop mkdir -p .pki/nssdb
/usr/lib/deskgate/as-desktop certutil -d sql:.pki/nssdb -N --empty-password
rm -f /etc/chromium/master_preferences /etc/chromium/policies/recommended/*
