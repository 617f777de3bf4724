#!/bin/bash
# Makes a raw disk of ROOT that boots by BIOS, by UEFI and with Secure Boot. Nothing is mounted.
# Usage: bootable.sh ROOT DISK [COMMAND_THAT_RUNS_AS_ROOT...]
set -euo pipefail
root=$1 disk=$2
shift 2

for program in sfdisk mformat syslinux; do
    command -v $program >/dev/null || { echo "$program is missing; apt install fdisk mtools syslinux syslinux-common" >&2 && exit 1; }
done

mib=$((1 << 20)) boot_mib=63 root_mib=4096
uuid=de5c6a7e-0000-4000-8000-000000000001
options="root=UUID=$uuid rootfstype=ext4 init=/usr/lib/deskgate/init console=ttyS0 loglevel=6 panic=1"
options+=" no_timer_check net.ifnames=0 ipv6.disable=1 keyboard=${KEYBOARD:-us}"

truncate -s $((1 + boot_mib + root_mib))M "$disk"
chmod a+rw "$disk"
printf '1MiB,%sMiB,ef,*\n,,83\n' $boot_mib | sfdisk -q "$disk"
dd if=/usr/lib/syslinux/mbr/mbr.bin of="$disk" bs=440 count=1 conv=notrunc status=none

boot=(-i "$disk@@$mib")
mformat "${boot[@]}" -T $((boot_mib * 2048)) -H 2048 -h 64 -s 32 ::
mmd "${boot[@]}" ::EFI ::EFI/BOOT ::EFI/debian
mcopy "${boot[@]}" "$root"/boot/vmlinuz-* ::vmlinuz
mcopy "${boot[@]}" "$root/boot/deskgate-initrd" ::initrd
mcopy "${boot[@]}" "$root/usr/lib/shim/shimx64.efi.signed" ::EFI/BOOT/BOOTX64.EFI
mcopy "${boot[@]}" "$root/usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed" ::EFI/BOOT/grubx64.efi
printf 'linux /vmlinuz %s\ninitrd /initrd\nboot\n' "$options" | mcopy "${boot[@]}" - ::EFI/debian/grub.cfg
printf 'NOESCAPE 1\nDEFAULT /vmlinuz initrd=/initrd %s\n' "$options" | mcopy "${boot[@]}" - ::syslinux.cfg
syslinux --offset $mib --install "$disk"

"$@" mke2fs -q -F -t ext4 -O ^has_journal -U $uuid -E offset=$(((1 + boot_mib) * mib)),nodiscard -d "$root" "$disk" ${root_mib}M
