#!/bin/bash
# Runs inside the new guest, with the base, the image and the helpers under /provision.
set -euo pipefail
umask 022

cp -r --no-preserve=mode /provision/base/files/. /provision/image/files/. /
cp -r /provision/helpers/. /usr/lib/deskgate
for script in /etc/deskgate/{application,on-trust}; do
    if [ -f "$script" ]; then chmod 755 "$script"; fi
done
chmod 755 /usr/lib/deskgate/*

useradd --create-home --shell /usr/sbin/nologin desktop
install -d -o desktop -g desktop /home/desktop/inbox /home/desktop/outbox
printf '127.0.0.1 localhost desktop\n' >/etc/hosts

# The desktop user needs no way up to root.
find / -xdev -type f -perm /6000 -exec chmod ug-s {} +

# The terminal is for `deskgate image edit`, unless the image asks for it.
[[ $ASKED_PACKAGES = *" xterm "* ]] || chmod 700 /usr/bin/xterm

if [ -f /usr/lib/deskgate/helper.exe ]; then
    wine_setting() { /usr/lib/deskgate/as-desktop wine reg add "HKCU\\Software\\Wine\\$1" /v "$2" /d "$3"; }
    /usr/lib/deskgate/as-desktop wineboot --init
    # One desktop that fills the screen, so that the helper sees all input, as it does on Windows.
    wine_setting Explorer Desktop Default
    wine_setting 'Explorer\Desktops' Default "$SCREEN"
    /usr/lib/deskgate/as-desktop wineserver --wait
    echo disable >/home/desktop/.wine/.update-timestamp
fi

if [ -f /provision/image/provision.sh ]; then
    # shellcheck disable=SC2016 # the inner shell expands these
    bash -eEc 'trap '\''[[ $- != *e* ]] || echo "provision.sh, line $LINENO: $BASH_COMMAND failed" >&2'\'' ERR; . "$0"' \
        /provision/image/provision.sh
fi

# Or the slip would show only after a boot, as an application that does not come up.
while IFS=: read -r line program; do
    if [[ $program =~ ^[[:alnum:]/][[:alnum:]/_.+-]*$ ]] && ! /usr/lib/deskgate/as-desktop which "$program" >/dev/null; then
        echo "files/etc/deskgate/application, line $line: the image has no program $program" >&2
        exit 1
    fi
done < <(awk '$1 == "exec" { print NR ":" $2 }' /etc/deskgate/application)

# The disk keeps whole seconds only. A cache that names a finer time would be made again at the boot.
find /usr/share/fonts /usr/local/share/fonts -type d -exec touch --date="@$EPOCHSECONDS" {} +
fc-cache --system-only

kernel=$(ls /lib/modules)
modules=virtio_pci,virtio_blk,crc32c_generic,ext4
if [ "${BOOT:-}" = disk ]; then modules+=,ahci,ata_piix,sd_mod; fi
mktirfs -o /boot/deskgate-initrd -m no -M no --include-modules=$modules "$kernel"
chmod 644 /boot/deskgate-initrd /boot/vmlinuz-*
