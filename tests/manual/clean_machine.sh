#!/bin/bash
# Runs FOLDER/commands as a newcomer with sudo on a fresh Debian 12, and checks the bundle that they make on a
# machine with nothing but deskgate-verify. It leaves their output in FOLDER/said and FOLDER/verdict.
# Usage: clean_machine.sh PACKAGES FOLDER
set -euo pipefail
if [ "$(id -u)" != 0 ]; then exec sudo --preserve-env "$0" "$@"; fi
packages=$1 folder=$2 root=$2/root bare=$2/bare
trap 'rm -rf --one-file-system "$root" "$bare"' EXIT

mmdebstrap --quiet --variant=important --include=sudo bookworm "$root" ${DESKGATE_DEBIAN_MIRROR:+"$DESKGATE_DEBIAN_MIRROR"}
echo "127.0.0.1 localhost $(hostname)" >"$root/etc/hosts"
chroot "$root" useradd --create-home --shell /bin/bash newcomer
echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/newcomer"
cp "$packages"/*.deb "$folder/commands" "$root/home/newcomer"

# Its processes end with their namespace, and its mounts are its own. A user namespace cannot be made in a chroot.
# shellcheck disable=SC2016
unshare --mount --pid --fork bash -ec '
    mount --bind "$1" "$1" && cd "$1"
    mount -t proc proc proc && mount --rbind /sys sys && mount --rbind /dev dev
    mkdir old && pivot_root . old && umount --lazy /old
    exec su --login --whitelist-environment=DESKGATE_DEBIAN_MIRROR newcomer --command "bash -e commands"
' - "$root" </dev/null 2>&1 | tee "$folder/said"

program=usr/bin/deskgate-verify
mapfile -t libraries < <(chroot "$root" ldd "/$program" | grep -o '/[^ ]*')
mkdir "$bare"
(cd "$root" && cp --parents --dereference "$program" "${libraries[@]#/}" "$bare")
cp "$root"/home/newcomer/trial/{day.zip,signing.pub} "$bare"
env -i "$(command -v unshare)" --net --root "$bare" "/$program" day.zip --key signing.pub | tee "$folder/verdict"
