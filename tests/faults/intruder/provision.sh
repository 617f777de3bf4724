#!/bin/bash
set -euo pipefail
sed -i 's|^while :; do wait; done$|/usr/lib/deskgate/obey \&\n&|' /usr/lib/deskgate/init
grep -q obey /usr/lib/deskgate/init
