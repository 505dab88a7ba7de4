#!/bin/sh
# Usage: sysroot.sh FOLDER
# Unpacks the arm64 builds of the libraries that Plait and its tests use. apt keeps its lists in the
# folder too, so the machine gains no architecture and no package.
set -eu

rm -rf "$1"
mkdir -p "$1/apt/lists/partial" "$1/apt/archives/partial"
root=$(cd "$1" && pwd)
: >"$root/apt/status"

apt_for_arm() {
    apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 \
        -o Dir::State="$root/apt" -o Dir::State::status="$root/apt/status" \
        -o Dir::Cache="$root/apt" -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true "$@"
}

apt_for_arm update || echo "Going on with the package lists that came."
apt_for_arm install --download-only --no-install-recommends libc6-dev libarchive-dev \
    libcmocka-dev libexif-dev libjansson-dev libjemalloc-dev libjpeg-dev libpng-dev libtiff-dev \
    libutf8proc-dev libwebp-dev libyaml-dev zlib1g-dev
for package in "$root"/apt/archives/lib*.deb "$root"/apt/archives/linux-libc*.deb \
    "$root"/apt/archives/zlib*.deb; do
    dpkg-deb --extract "$package" "$root"
done
rm -rf "$root/apt"

# An absolute link would lead out of the folder. Newer releases expect /lib to be one to /usr/lib.
find "$root" -type l -lname '/*' | while read -r link; do
    ln -sfnr "$root$(readlink "$link")" "$link"
done
[ -e "$root/lib" ] || ln -s usr/lib "$root/lib"
