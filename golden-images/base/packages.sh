#!/bin/bash
# A hook of mmdebstrap that installs packages into the new guest. Usage: packages.sh ROOT PACKAGE...
set -euo pipefail
root=$1
shift

install_packages() {
    APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get --yes --no-install-recommends -oDPkg::Chroot-Directory="$root" install "$@"
}

echo "I: installing the image's packages..."
install_packages "$@"

# Java and LibreOffice report their controls only through a further package.
if compgen -G "$root/usr/lib/jvm/*/lib/libawt_xawt.so" >/dev/null; then
    install_packages libatk-wrapper-java-jni
    for settings in "$root"/etc/java-*-openjdk/accessibility.properties; do
        echo assistive_technologies=org.GNOME.Accessibility.AtkWrapper >>"$settings"
    done
fi
if [ -d "$root/usr/lib/libreoffice/program" ]; then install_packages libreoffice-gtk3; fi
