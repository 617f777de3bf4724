#!/bin/bash
# Builds a host with systemd, AppArmor and the package's dependencies into OUT: disk.raw, vmlinuz and initrd.
# Root logs in over SSH with OUT/key. OUT/usr has its QEMU, which can also run outside it.
# Usage: build_host.sh trixie|bookworm|noble OUT
set -euo pipefail
export PATH="$PATH:/usr/sbin:/sbin"
exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
suite=$1 out=$(realpath -m "$2") script=$(realpath "$0")
cd "$(dirname "$0")/../.."

packages=$(sed -n 's/^Depends: @LIBRARIES@, //p' packaging/manager/control | sed 's/ ([^)]*)//g; s/,//g')
packages+=" systemd systemd-sysv dbus udev kmod apparmor procps openssh-server tiny-initramfs"
if [ "$suite" = noble ]; then
    packages+=" linux-image-virtual" components=main,universe mirror=
else
    packages+=" linux-image-amd64" components=main mirror=${DESKGATE_DEBIAN_MIRROR:-}
fi
sources=$({ cat "$script"; echo "$packages"; } | sha256sum)
if [ "$(cat "$out/sources" 2>/dev/null)" = "$sources" ]; then exit; fi

if [ "$(id -u)" = 0 ]; then mode=root as_root=(); else mode=unshare as_root=(mmdebstrap --unshare-helper); fi
work=$(mktemp -d /var/tmp/deskgate-host.XXXXXX)
trap '"${as_root[@]}" rm -rf --one-file-system "$work/root" "$work/disk.raw"; rm -rf "$work"' EXIT
chmod 1777 "$work"
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
if [ "$suite" = noble ]; then
    # Debian 12 has no package of Ubuntu's keys.
    mmdebstrap --quiet --variant=extract --include=ubuntu-keyring trixie - ${DESKGATE_DEBIAN_MIRROR:+"$DESKGATE_DEBIAN_MIRROR"} |
        tar -xO ./usr/share/keyrings/ubuntu-archive-keyring.gpg >"$work/keyring.gpg"
    keyring=$work/keyring.gpg
fi
rm -rf "$out"
mkdir -p "$out"
ssh-keygen -q -t ed25519 -N '' -f "$out/key"

cat >"$work/set-up.sh" <<EOF
set -e
install -d -m 700 /root/.ssh
echo '$(cat "$out/key.pub")' >/root/.ssh/authorized_keys
echo host >/etc/hostname
echo '127.0.0.1 localhost host' >/etc/hosts
: >/etc/resolv.conf
printf '[Match]\nName=e*\n[Network]\nDHCP=ipv4\n' >/etc/systemd/network/wire.network
systemctl enable systemd-networkd
systemctl mask apt-daily.timer apt-daily-upgrade.timer e2scrub_all.timer fstrim.timer systemd-networkd-wait-online.service
mktirfs -o /boot/host-initrd -m no -M no --include-modules=virtio_pci,virtio_blk,ext4 "\$(ls /lib/modules)"
chmod a+r /boot/*
EOF
# shellcheck disable=SC2016 # mmdebstrap gives its hooks the new root as $1
TMPDIR=/var/tmp mmdebstrap --mode="$mode" --variant=minbase --components="$components" --include="$packages" \
    --keyring="$keyring" --dpkgopt=force-unsafe-io \
    --customize-hook="chroot \"\$1\" sh <$work/set-up.sh" "$suite" "$work/root" ${mirror:+"$mirror"}

"${as_root[@]}" mke2fs -q -t ext4 -d "$work/root" "$work/disk.raw" 16G
"${as_root[@]}" chmod a+r "$work/disk.raw"
cp --sparse=always "$work/disk.raw" "$out"
cat "$work"/root/boot/vmlinuz-* >"$out/vmlinuz"
cat "$work/root/boot/host-initrd" >"$out/initrd"
(cd "$work/root" && cp -r --parents usr/bin/qemu-system-x86_64 usr/share/{qemu,seabios} "$out" &&
    mkdir "$out/usr/lib" && find usr/lib/x86_64-linux-gnu -maxdepth 1 -name '*.so*' -exec cp -Pt "$out/usr/lib" {} +)
echo "$sources" >"$out/sources"
