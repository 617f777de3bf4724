#!/bin/bash
# Packs the built programs into target/packages. `make package` builds them first.
# Usage: build.sh LINUX_PROGRAMS WINDOWS_PROGRAMS
set -euo pipefail
umask 022
linux=$(realpath "$1") windows=$(realpath "$2")
cd "$(dirname "$0")/.."

version=$("$linux/deskgate" --version | cut -d' ' -f2)
out=$PWD/target/packages
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf "$out"
mkdir -p "$out"

put() {
    install -Dm644 -t "$root/$1" "${@:2}"
}

# Takes a folder of packaging/, the package's name, and its programs.
begin() {
    part=packaging/$1 name=$2 root=$stage/$2
    for program in "${@:2}"; do install -Ds -t "$root/usr/bin" "$linux/$program"; done
    install -Dm644 LICENSE "$root/usr/share/doc/$name/copyright"
    mkdir "$root/DEBIAN"
}

finish() {
    mkdir -p "$stage/debian" && touch "$stage/debian/control"
    libraries=$(cd "$stage" && dpkg-shlibdeps -O "$root"/usr/bin/* | cut -d= -f2-)
    {
        sed "s/@LIBRARIES@/$libraries/" "$part/control"
        echo "Version: $version"
        echo "Architecture: amd64"
        echo "Priority: optional"
        echo "Maintainer: ${DEB_MAINTAINER:-deskgate <deskgate@deskgate.invalid>}"
        echo "Installed-Size: $(du -sk "$root" | cut -f1)"
    } >"$root/DEBIAN/control"
    dpkg-deb --root-owner-group -Zxz -z1 --build "$root" "$out"
}

begin manager deskgate
put lib/systemd/system "$part"/*.service "$part"/*.socket
install -Dm644 "$part/deskgate-vm.apparmor" "$root/etc/apparmor.d/deskgate-vm"
put etc/deskgate "$part/deskgate.toml"
put usr/share/doc/deskgate docs/*.md
put usr/share/doc/deskgate/pictures docs/pictures/*
put usr/share/doc/deskgate/examples docs/examples/*
put usr/share/deskgate/profiles golden-images/*/profiles/*.toml
put usr/share/deskgate/procedures golden-images/*/procedures/*.toml
# The Linux template builds on the images' base.
cp -r --parents packer golden-images/base "$root/usr/share/deskgate"
mkdir -p "$root/etc/deskgate/profiles" "$root/usr/share/man/man1"
"$linux/deskgate" manual "$root/usr/share/man/man1"
gzip -9n "$root"/usr/share/man/man1/*
for place in bash:bash-completion/completions/deskgate zsh:zsh/vendor-completions/_deskgate \
    fish:fish/vendor_completions.d/deskgate.fish; do
    "$linux/deskgate" completions "${place%:*}" | install -Dm644 /dev/stdin "$root/usr/share/${place#*:}"
done
install -t "$root/DEBIAN" "$part/postinst" "$part/prerm"
printf '%s\n' /etc/deskgate/deskgate.toml /etc/apparmor.d/deskgate-vm >"$root/DEBIAN/conffiles"
finish

begin console deskgate-console deskgate-verify
put usr/share/applications "$part"/deskgate-{console,link}.desktop
put usr/share/icons/hicolor/scalable/apps "$part/deskgate-console.svg"
put usr/share/doc/deskgate-console console/assets/*-LICENSE.txt
finish

root=$stage/windows
put deskgate "$windows"/deskgate-{console,verify}.exe LICENSE console/assets/*-LICENSE.txt
x86_64-w64-mingw32-strip "$root"/deskgate/*.exe
/usr/bin/python3 -m zipfile -c "$out/deskgate-console_${version}_windows.zip" "$root/deskgate"

target/python/bin/pip wheel --quiet --no-deps --wheel-dir "$out" ./sdk
ls "$out"
