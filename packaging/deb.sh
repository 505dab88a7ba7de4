#!/bin/sh
# Usage: [MAINTAINER='Name <address>'] deb.sh, with the variables that packaging.mk passes.
# Packs what `make install` would put under /usr as one Debian package, in $BUILD.
set -eu
umask 022

if ! command -v dpkg-shlibdeps >/dev/null; then
    echo "deb: this needs Debian's dpkg-dev." >&2
    exit 1
fi

architecture=$(dpkg --print-architecture)
libdir=/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)
package=$BUILD/plait_${VERSION}_$architecture.deb

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/plait
command=$root/usr/bin/plait
library=$root$libdir/libplait.so.$VERSION

DESTDIR=$root PREFIX=/usr BINDIR=/usr/bin LIBDIR=$libdir INCLUDEDIR=/usr/include \
    DATADIR=/usr/share packaging/install.sh install >/dev/null
strip --strip-unneeded "$command" "$library"
strip --strip-debug "$root$libdir/libplait.a"
gzip -9n "$root/usr/share/man/man1/plait.1"

mkdir "$root/DEBIAN"
: >"$work/debian/control" # dpkg-shlibdeps insists on one
depends=$(cd "$work" && dpkg-shlibdeps -O "$command" "$library")

cat >"$root/DEBIAN/control" <<END
Package: plait
Version: $VERSION
Architecture: $architecture
Maintainer: ${MAINTAINER:-Plait}
Installed-Size: $(du -sk "$root/usr" | cut -f 1)
Depends: ${depends#shlibs:Depends=}
Recommends: gcc | clang, libc6-dev, pkg-config
Suggests: graphviz, libjansson-dev, libutf8proc-dev, openmpi-bin
Section: science
Priority: optional
Description: dataflow-graph training runtime for self-supervised vision
 Plait compiles a whole training step into fused kernels for the CPU or for
 NVIDIA GPUs. This package holds the command, the libraries and their headers.
END
echo "libplait ${SONAME##*.} plait (>= $VERSION)" >"$root/DEBIAN/shlibs"
echo "activate-noawait ldconfig" >"$root/DEBIAN/triggers"
(cd "$root" && find usr -type f | sort | xargs md5sum) >"$root/DEBIAN/md5sums"

dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
printf '  %-5s %s\n' PACK "$package"
