#!/bin/bash
# Builds the manager's package of the last release into OUT, and its workbench into OUT/images.
# Usage: build_released.sh OUT
set -euo pipefail
release=dc4600d out=$(realpath -m "$1")
if compgen -G "$out/deskgate_*.deb" >/dev/null; then exit; fi

mkdir -p "$out/source"
git -C "$(dirname "$0")/../.." archive "$release" | tar -xC "$out/source"
cd "$out/source"
env -u RUSTC_WORKSPACE_WRAPPER -u CARGO_TARGET_DIR cargo build --locked --package deskgate
# Its other packages would need the console and the Windows programs.
sed -i '/^begin console/,$d' packaging/build.sh
packaging/build.sh target/debug target/debug

# QEMU's user may be unable to enter OUT.
home=$(mktemp -d /var/tmp/deskgate-released.XXXXXX)
trap 'rm -rf "$home"' EXIT
chmod 755 "$home"
DESKGATE_HOME=$home target/debug/deskgate image build workbench
rm -rf "$home"/images/workbench/*/template-* "$out/images"
cp -r "$home/images" "$out"
mv target/packages/deskgate_*.deb "$out"
rm -rf "$out/source"
