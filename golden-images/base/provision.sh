#!/bin/bash
# Runs inside the new guest, with the base, the image and the helper under /provision.
set -euo pipefail
umask 022

cp -r --no-preserve=mode /provision/base/files/. /provision/image/files/. /
install -m 755 /provision/deskgate-helper /usr/lib/deskgate/helper
chmod 755 /usr/lib/deskgate/* /etc/deskgate/application

useradd --create-home --shell /usr/sbin/nologin desktop
install -d -o desktop -g desktop /home/desktop/inbox /home/desktop/outbox
printf '127.0.0.1 localhost desktop\n' >/etc/hosts

# The desktop user needs no way up to root.
find / -xdev -type f -perm /6000 -exec chmod ug-s {} +

if [ -f /provision/image/provision.sh ]; then
    bash /provision/image/provision.sh
fi

kernel=$(ls /lib/modules)
mktirfs -o /boot/deskgate-initrd -m no -M no \
    --include-modules=virtio_pci,virtio_blk,crc32c_generic,ext4 "$kernel"
chmod 644 /boot/deskgate-initrd /boot/vmlinuz-*
