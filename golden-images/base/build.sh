#!/bin/bash
# Builds a Debian guest into OUT: disk.qcow2, vmlinuz and initrd.
# Usage: build.sh IMAGE_FOLDER HELPERS OUT [PACKAGE...]
# HELPERS is a folder with `helper`, with `helper.exe` too for an application under Wine, or empty.
# BOOT=disk makes a disk that boots by itself, with the layout KEYBOARD. SCREEN is the size of Wine's desktop.
# LAYERS is a folder in which the base system and the packages are kept for the next build. ONLY_LAYERS stops after that.
set -euo pipefail
export PATH="$PATH:/usr/sbin:/sbin"
# mmdebstrap fails unless it gets a descriptor below 10, and callers such as Packer leave theirs open.
exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-

base=$(dirname "$(readlink -f "$0")")
image=$1 helpers=$2 out=$3
shift 3

system=(
    linux-image-amd64 tiny-initramfs kmod mount iproute2 udhcpc
    xserver-xorg-core xserver-xorg-input-evdev x11-xkb-utils
    openbox dbus dbus-x11 at-spi2-core fonts-dejavu-core xterm
)
packages=("$@")
if [ -f "$helpers/helper.exe" ]; then packages+=(wine wine64 fonts-wine); fi
if [ "${BOOT:-}" = disk ]; then packages+=(shim-signed grub-efi-amd64-signed); fi
export ASKED_PACKAGES=" $* "

# An ordinary user gets the right owners and setuid bits from a user namespace.
if [ "$(id -u)" = 0 ]; then
    mode=root as_root=()
else
    mode=unshare as_root=(mmdebstrap --unshare-helper)
fi

# Not under OUT: the namespace's root cannot enter a private home folder.
work=$(mktemp -d /var/tmp/deskgate-build.XXXXXX)
clean_up() {
    wait
    "${as_root[@]}" rm -rf --one-file-system "$work/root" "$work/disk.raw"
    rm -rf --one-file-system "$work"
}
trap clean_up EXIT
trap 'exit 143' INT TERM
chmod 1777 "$work"

mkdir "$work/input"
cp -r "$base" "$work/input/base"
mkdir "$work/input/image"
for part in files provision.sh; do
    if [ -e "$image/$part" ]; then cp -rH "$image/$part" "$work/input/image"; fi
done
cp -r "$helpers" "$work/input/helpers"
chmod -R a+rX "$work/input"

# A slip in a script should not have to wait for the packages.
(
    cd "$work/input/image"
    for script in provision.sh files/etc/deskgate/{application,on-trust}; do
        [ -f "$script" ] || continue
        sed -i '1s/^\xef\xbb\xbf//; s/\r$//' "$script"
        if [ "$script" = provision.sh ] || head -n 1 "$script" | grep -qE '^#!.*\b(ba)?sh\b'; then
            bash -O extglob -n "$script"
        fi
    done
)

# Applies these options of mmdebstrap to the new root, which first gets the content of the last layer.
bootstrap() {
    if [ ! -d "$work/root" ]; then
        "${as_root[@]}" mkdir -m 755 "$work/root"
        # This is five times as fast as mmdebstrap's own tar-in.
        [ -z "$layer" ] || "${as_root[@]}" tar --extract "${whole[@]}" <"$layer"
    fi
    # mmdebstrap makes these anew, and fails if they exist.
    [ -z "$layer" ] || "${as_root[@]}" env -C / find "$work/root/dev" -xdev -mindepth 1 -delete
    TMPDIR=/var/tmp mmdebstrap --mode="$mode" --architectures=amd64 --skip=check/empty "$@" \
        bookworm "$work/root" ${DESKGATE_DEBIAN_MIRROR:+"$DESKGATE_DEBIAN_MIRROR"}
}

# Sets `layer` to an archive of the last layer with these options applied, and makes it unless it is there.
add_layer() {
    local next lock
    next=$layers/$(echo "$recipe ${layer##*/} $*" | sed "s|$work||g" | sha256sum | cut -c-16).tar
    exec {lock}>"$next.lock"
    flock "$lock"
    if [ -f "$next" ]; then
        "${as_root[@]}" rm -rf --one-file-system "$work/root"
    else
        bootstrap --skip=cleanup/apt/lists "$@"
        "${as_root[@]}" tar --create "${whole[@]}" --exclude='./dev/*' . >"$next.part"
        mv "$next.part" "$next"
    fi
    touch "$next"
    layer=$next
    exec {lock}>&-
}

whole=(--file=- --directory="$work/root" --numeric-owner --xattrs --xattrs-include='*')
layers=${LAYERS:-$work/layers} layer=
mkdir -p "$layers"
# With the week in it, an image gets Debian's security updates.
recipe="$(date +%G-%V) ${DESKGATE_DEBIAN_MIRROR:-} $(cat "$base/dpkg.cfg")"
add_layer --variant=minbase --include="${system[*]}" --dpkgopt="$work/input/base/dpkg.cfg"
if [ ${#packages[@]} -gt 0 ]; then
    recipe=$(cat "$base/packages.sh")
    add_layer --variant=custom --customize-hook="bash $work/input/base/packages.sh \"\$1\" ${packages[*]@Q}"
fi

[ -z "${ONLY_LAYERS:-}" ] || exit 0

# shellcheck disable=SC2016 # mmdebstrap gives its hooks the new root as $1
bootstrap --variant=custom --skip=update \
    --customize-hook="cp -r $work/input \"\$1/provision\"" \
    --customize-hook='chroot "$1" bash /provision/base/provision.sh' \
    --customize-hook='rm -r "$1/provision"'
find "$layers" -name '*.tar*' -mtime +6 -delete

# mmdebstrap copies these from the host.
# shellcheck disable=SC2016
"${as_root[@]}" sh -c 'echo desktop >"$1/etc/hostname"; : >"$1/etc/resolv.conf"' - "$work/root"

if [ "${BOOT:-}" = disk ]; then
    bash "$base/bootable.sh" "$work/root" "$work/disk.raw" "${as_root[@]}"
else
    "${as_root[@]}" mke2fs -q -t ext4 -O ^has_journal -d "$work/root" "$work/disk.raw" 4G
    "${as_root[@]}" chmod a+r "$work/disk.raw"
fi
cat "$work"/root/boot/vmlinuz-* >"$out/vmlinuz"
cat "$work/root/boot/deskgate-initrd" >"$out/initrd"
"${as_root[@]}" rm -rf --one-file-system "$work/root" &
qemu-img convert -f raw -O qcow2 "$work/disk.raw" "$out/disk.qcow2"
wait $!
