#!/bin/sh
# No tips, reminders or wizard, and the book at the top of the File menu.
cat >/usr/share/glib-2.0/schemas/99_deskgate.gschema.override <<EOF
[org.gnucash.GnuCash.dialogs.totd]
show-at-startup=false
[org.gnucash.GnuCash.dialogs.new-user]
first-startup=false
[org.gnucash.GnuCash.dialogs.business.bill]
notify-when-due=false
[org.gnucash.GnuCash.dialogs.business.invoice]
notify-when-due=false
[org.gnucash.GnuCash.general]
show-splash-screen=false
[org.gnucash.GnuCash.history]
file0='postgres://clerk@books.test/books'
EOF
glib-compile-schemas --strict /usr/share/glib-2.0/schemas

# All columns of a register must show, since they are read from the screen.
sed -i 's|<applications>|&<application class="Gnucash" type="normal" title="*GnuCash"><maximized>yes</maximized></application>|' \
    /etc/deskgate/openbox.xml
