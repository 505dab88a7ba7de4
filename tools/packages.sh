#!/bin/sh
# Usage: packages.sh demo|test|fuzz|package|abi|arm|coverage|ci
# Installs the Debian packages that a task lacks. Where it cannot, it lists them, and fails only if
# the task cannot go on without them.
set -eu

task=$1
missing=
blocked=false

program() {
    command -v "$1" >/dev/null
}

header() {
    echo "#include <$1>" | ${CC:-cc} -E -x c - >/dev/null 2>&1
}

has_libfuzzer() {
    ls "$(clang -print-runtime-dir 2>/dev/null)"/libclang_rt.fuzzer* >/dev/null 2>&1
}

# need PACKAGE PROBE...: the task fails without it.
need() {
    package=$1
    shift
    "$@" || { missing="$missing $package" blocked=true; }
}

# want PACKAGE PROBE...: some tests are skipped without it.
want() {
    package=$1
    shift
    "$@" || missing="$missing $package"
}

survey() {
    missing='' blocked=false
    compiler=${CC:-cc}
    images=/usr/share/datasets/fashion-mnist
    need gcc program "${compiler%% *}"
    need libc6-dev header stdio.h
    need libarchive-dev header archive.h
    need libexif-dev header libexif/exif-data.h
    need libjansson-dev header jansson.h
    need libjemalloc-dev header jemalloc/jemalloc.h
    need libjpeg-dev header jpeglib.h
    need libpng-dev header png.h
    need libtiff-dev header tiffio.h
    need libutf8proc-dev header utf8proc.h
    need libwebp-dev header webp/demux.h
    need libyaml-dev header yaml.h
    need zlib1g-dev header zlib.h
    if [ "$task" = demo ]; then
        need dataset-fashion-mnist test -d "${DATA:-$images}"
        return
    fi
    for tool in g++ pkg-config; do
        need "$tool" program "$tool"
    done
    if [ "$task" = package ] || [ "$task" = ci ]; then
        for tool in clang git; do
            need "$tool" program "$tool"
        done
        want dpkg-dev program dpkg-shlibdeps
        want groff-base program groff
    fi
    if [ "$task" = fuzz ] || [ "$task" = ci ]; then
        need clang program clang
        need libclang-rt-dev has_libfuzzer
    fi
    if [ "$task" = abi ] || [ "$task" = ci ]; then
        need abigail-tools program abidiff
    fi
    if [ "$task" = arm ]; then
        need clang program clang
        need gcc-aarch64-linux-gnu program aarch64-linux-gnu-gcc
        need libc6-dev-arm64-cross test -d /usr/aarch64-linux-gnu/include
        need qemu-user program qemu-aarch64
    fi
    if [ "$task" = coverage ]; then
        need gcovr program gcovr
    fi
    need libcmocka-dev header cmocka.h
    need libbz2-dev header bzlib.h
    need nettle-dev header nettle/aes.h
    want dataset-fashion-mnist test -d "$images"
    want graphviz program dot
    want openmpi-bin program mpirun
    want libopenmpi-dev pkg-config --exists ompi-c 2>/dev/null
    if [ "$task" = ci ]; then
        for tool in make clang-format clang-tidy shellcheck; do
            need "$tool" program "$tool"
        done
        need python3-venv python3 -c 'import ensurepip' 2>/dev/null
    fi
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

survey
if [ -n "$missing" ] && program apt-get && { [ "$(id -u)" = 0 ] || program sudo; }; then
    echo "Installing with apt-get:$missing"
    as_root apt-get -qq update || echo "Going on with the package lists as they are."
    # shellcheck disable=SC2086 # a list of words
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends $missing >/dev/null || true
    survey
fi
if [ -z "$missing" ]; then
    exit 0
fi
echo "Missing, by their Debian names:$missing" >&2
if $blocked; then
    echo "Install them, and run this again." >&2
    exit 1
fi
echo "The tests that need them will be skipped." >&2
