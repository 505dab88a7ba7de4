#!/bin/sh
# Usage: gpu-bundle.sh PROGRAM FOLDER
# Lays out the folder that `make gpu-bundle` makes. gpu-run.sh becomes its run.sh.
set -eu

program=$1
folder=$2

rm -rf "$folder/licences"
mkdir -p "$folder/bench" "$folder/licences"
cp "$program" "$folder/plait"
cp tools/gpu-table.awk "$folder/table.awk"
cp tools/gpu-suites "$folder/suites"
for script in boxes inputs kernels launch models steps torch; do
    cp "bench/peer_$script.py" "$folder/bench/"
done

# The notices of the libraries that are linked in, where Debian keeps them.
for package in libarchive libbz2 libdeflate libexif libjansson libjemalloc libjpeg liblerc liblzma \
    libpng libtiff libutf8proc libwebp libyaml libzstd nettle zlib1g; do
    notice=/usr/share/doc/$package-dev/copyright
    if [ -f "$notice" ]; then cp "$notice" "$folder/licences/$package"; fi
done

commit=$(git describe --always --dirty 2>/dev/null) || commit=unknown
echo "$("$program" --version), commit $commit, built for $(uname -m) on $(getconf GNU_LIBC_VERSION)" \
    >"$folder/version"
cp tools/gpu-run.sh "$folder/run.sh"
