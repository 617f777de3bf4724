#!/bin/bash
# Installs whatever this Debian or Ubuntu machine lacks. Usage: setup.sh demo|gnucash|build|bench|test|full|host
set -euo pipefail
export PATH="$PATH:/usr/sbin:/sbin:$HOME/.cargo/bin"
cd "$(dirname "$0")/.."

packages=(
    build-essential pkg-config ca-certificates curl libssl-dev libvirt-dev libclang-dev
    libvirt-daemon libvirt-daemon-driver-qemu qemu-system-x86 qemu-utils
    mmdebstrap debian-archive-keyring gpg uidmap e2fsprogs tesseract-ocr poppler-utils tzdata
    libgl1 libegl1 libgl1-mesa-dri libxkbcommon-x11-0 libxcursor1 libxi6 libx11-xcb1
)
case ${1:-} in
    demo | gnucash | build) ;;
    bench) packages+=(libvirt-clients scrot imagemagick xvfb iproute2 python3-venv python3-dev) ;;
    host) packages+=(openssh-client git) ;;
    full)
        packages+=(ovmf swtpm swtpm-tools xorriso fdisk mtools syslinux syslinux-common apache2-bin)
        packages+=(libpostgresql-jdbc-java odbc-postgresql python3-pyodbc python3-psycopg)
        command -v javac >/dev/null || packages+=(default-jdk-headless)
        command -v chromium chromium-browser google-chrome >/dev/null || packages+=(chromium)
        ;;
    test)
        packages+=(age shellcheck python3-venv openssl iproute2 xvfb xdotool wine wine64)
        command -v npm >/dev/null || packages+=(nodejs npm)
        ;;
    *) echo "usage: $0 demo|gnucash|build|bench|test|full|host" >&2 && exit 2 ;;
esac
# The demo has no Windows guest, and makes no video.
case $1 in demo | gnucash) ;; *) packages+=(ffmpeg gcc-mingw-w64-x86-64-win32) ;; esac
case $1 in gnucash | bench | test) compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || packages+=(postgresql) ;; esac

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

missing() {
    for package in "${packages[@]}"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || echo "$package"
    done
}

if ! command -v apt-get >/dev/null; then
    echo "This needs Debian or Ubuntu. Elsewhere, install the likes of: ${packages[*]}" >&2
    exit 1
fi
if [ -n "$(missing)" ]; then
    echo "Installing: $(missing | xargs)"
    # The manager is built anew once it can have its Windows programs.
    if [[ $(missing) = *mingw* ]]; then touch manager/server/build.rs; fi
    as_root apt-get update -qq || echo "Some package lists are out of date; trying anyway" >&2
    # Twice, because QEMU can remove a qemu-utils that came from another release.
    for _ in 1 2; do
        mapfile -t wanted < <(missing)
        if [ ${#wanted[@]} -gt 0 ]; then
            as_root env DEBIAN_FRONTEND=noninteractive \
                apt-get install -qq -y --no-install-recommends "${wanted[@]}" >/dev/null
        fi
    done
fi

if [ "$(id -u)" = 0 ]; then
    qemu_user=${DESKGATE_QEMU_USER:-deskgate-qemu}
    if ! id "$qemu_user" >/dev/null 2>&1; then
        useradd --system --no-create-home --shell /usr/sbin/nologin "$qemu_user"
        if getent group kvm >/dev/null; then usermod -a -G kvm "$qemu_user"; fi
    fi
elif ! grep -q "^$(id -un):" /etc/subuid; then
    # Building an image as an ordinary user takes a range of ids that nobody else has.
    first=$(awk -F: 'BEGIN { top = 100000 } $2 + $3 > top { top = $2 + $3 } END { print top }' /etc/subuid /etc/subgid)
    as_root usermod --add-subuids "$first-$((first + 65535))" --add-subgids "$first-$((first + 65535))" "$(id -un)"
fi
if [ -e /dev/kvm ] && [ ! -w /dev/kvm ] && getent group kvm >/dev/null; then
    as_root usermod -a -G kvm "$(id -un)"
    echo "You are now in the group kvm. Guests are emulated, and slow, until you log in again." >&2
fi

needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
present=$(rustc --version 2>/dev/null | cut -d' ' -f2 || true)
if ! printf '%s\n' "$needed" "${present:-0}" | sort -C -V; then
    echo "Installing Rust $needed with rustup"
    if ! command -v rustup >/dev/null; then
        curl --proto '=https' -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path --default-toolchain "$needed"
    fi
    rustup toolchain install "$needed"
    rustup override set "$needed"
fi

case $1 in demo | gnucash) exit ;; esac

# The Windows programs are built with their own standard library.
sysroot=$(rustc --print sysroot)
if [ ! -d "$sysroot/lib/rustlib/src/rust/library" ]; then
    if ! rustup component add rust-src; then
        command -v micromamba >/dev/null || { echo "Install the rust-src of this Rust" >&2 && exit 1; }
        micromamba create -qy -p "$PWD/target/rust-src" -c conda-forge --no-deps "rust-src=$(rustc --version | cut -d' ' -f2)"
        cp -rL target/rust-src/lib/rustlib/src "$sysroot/lib/rustlib"
    fi
    touch manager/server/build.rs
fi

# What the benchmark compares with. cua asks for Python 3.12, and runs on the guest's 3.11. It does not start on a later FastAPI.
if [ "$1" = bench ] && [ ! -d target/rivals/guest/opt/cua ]; then
    /usr/bin/python3 -m venv target/rivals
    target/rivals/bin/pip install --quiet vncdotool==1.4.2
    target/rivals/bin/pip install --quiet --ignore-requires-python --target target/rivals/guest/opt/cua cua-computer-server==0.3.46 fastapi==0.136.1
fi

case $1 in build | bench) exit ;; esac

# Only unpacked, since installing it would start a web server.
if [ "$1" = full ] && [ ! -x target/nginx/usr/sbin/nginx ]; then
    mkdir -p target/nginx
    (cd target/nginx && apt-get download -qq nginx && dpkg -x nginx_*.deb .)
fi

# The last release with an open licence. It has the QEMU builder inside.
packer=1.9.5
if [ ! -x target/packer/bin/packer ]; then
    if command -v micromamba >/dev/null; then
        micromamba create -qy -p "$PWD/target/packer" -c conda-forge "packer=$packer"
    else
        mkdir -p target/packer
        curl --proto '=https' -fsSo target/packer/release.zip \
            "https://releases.hashicorp.com/packer/$packer/packer_${packer}_linux_amd64.zip"
        /usr/bin/python3 -m zipfile -e target/packer/release.zip target/packer/bin
        chmod +x target/packer/bin/packer
    fi
fi

seaweedfs=4.18
if [ ! -x target/seaweedfs/bin/weed ]; then
    if command -v micromamba >/dev/null; then
        micromamba create -qy -p "$PWD/target/seaweedfs" -c conda-forge "seaweedfs=$seaweedfs"
    else
        mkdir -p target/seaweedfs/bin
        curl --proto '=https' -fsSL "https://github.com/seaweedfs/seaweedfs/releases/download/$seaweedfs/linux_amd64.tar.gz" |
            tar -xzC target/seaweedfs/bin
    fi
fi

# The vendors' SDKs, the MCP clients, the identity provider and the linters.
is_installed() {
    [ -d tests/agents/node_modules ] && cat tests/agents/{requirements.txt,package.json} | cmp -s - target/python/installed
}
if ! is_installed; then
    /usr/bin/python3 -m venv target/python
    target/python/bin/pip install --quiet --requirement tests/agents/requirements.txt
    npm install --prefix tests/agents --no-package-lock --no-audit --no-fund --loglevel error
    cat tests/agents/{requirements.txt,package.json} >target/python/installed
fi
