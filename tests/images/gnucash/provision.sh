#!/bin/sh
set -eu
cat >/usr/share/glib-2.0/schemas/99_quiet.gschema.override <<EOF
[org.gnucash.GnuCash.dialogs.tip-of-the-day]
show-at-startup=false
[org.gnucash.GnuCash.dialogs.new-user]
first-startup=false
[org.gnucash.GnuCash.general]
show-splash-screen=false
EOF
glib-compile-schemas /usr/share/glib-2.0/schemas
