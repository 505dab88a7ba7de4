#!/bin/sh
# Usage: install.sh install|uninstall, with the variables that packaging.mk passes.
# One list of files serves both, so that they cannot drift apart.
set -eu
umask 022

action=$1
docs=$DATADIR/doc/plait

for folder in "$BINDIR" "$LIBDIR" "$INCLUDEDIR" "$DATADIR"; do
    case $folder in
    /*) ;;
    *) echo "$action: \"$folder\" must be an absolute path; check PREFIX." >&2 && exit 2 ;;
    esac
done

# place PATH COMMAND...: runs the command with the file's destination as its last argument.
# The old file is unlinked first, because a running program may have it mapped.
place() {
    path=$DESTDIR$1
    shift
    rm -f "$path"
    if [ "$action" = install ]; then
        mkdir -p "${path%/*}"
        "$@" "$path"
    fi
}

# copy MODE FOLDER FILE...
copy() {
    mode=$1 folder=$2
    shift 2
    for file; do
        place "$folder/${file##*/}" install -m "$mode" "$file"
    done
}

# A path, escaped for pkg-config and then for sed.
escaped() {
    printf '%s\n' "$1" | sed -e 's/[^[:alnum:]/._+-]/\\&/g' -e 's/[\\|&]/\\&/g'
}

# Outside the loader's own folders, a program has to carry the way to the library.
rpath() {
    case $LIBDIR in
    /lib | /lib64 | /usr/lib | /usr/lib64 | /usr/lib/*-linux-gnu) ;;
    *) echo "-Wl,-rpath,\${libdir}" ;;
    esac
}

# fill TEMPLATE DESTINATION
fill() {
    sed -e "s|@PREFIX@|$(escaped "$PREFIX")|" -e "s|@LIBDIR@|$(escaped "$LIBDIR")|" \
        -e "s|@INCLUDEDIR@|$(escaped "$INCLUDEDIR")|" -e "s|@VERSION@|$VERSION|" \
        -e "s|@RPATH@|$(rpath)|" -e "s|@LIBS@|$LIBS|" "$1" >"$2"
}

copy 755 "$BINDIR" "$BUILD/plait"
copy 644 "$INCLUDEDIR/plait" include/plait/*
copy 644 "$LIBDIR" "$BUILD/libplait.a" "$BUILD/libplait.so.$VERSION"
place "$LIBDIR/$SONAME" ln -s "libplait.so.$VERSION"
place "$LIBDIR/libplait.so" ln -s "$SONAME"
place "$LIBDIR/pkgconfig/plait.pc" fill packaging/plait.pc.in
place "$DATADIR/man/man1/plait.1" fill packaging/plait.1.in
# The manual keeps the sources' layout, so that its links hold.
copy 644 "$docs" README.md
copy 644 "$docs/docs" docs/*.md docs/*.png docs/*.svg
copy 644 "$docs/bench" bench/README.md
copy 644 "$docs/examples" examples/*.c
copy 644 "$docs/examples/detection" examples/detection/*.[ch]

if [ "$action" = install ]; then
    echo "Installed Plait $VERSION in $DESTDIR$PREFIX."
else
    # Only folders that are Plait's alone, and only if nothing else was put there.
    rmdir "$DESTDIR$INCLUDEDIR/plait" "$DESTDIR$docs/examples/detection" \
        "$DESTDIR$docs/examples" "$DESTDIR$docs/docs" "$DESTDIR$docs/bench" \
        "$DESTDIR$docs" 2>/dev/null || true
    echo "Removed Plait $VERSION from $DESTDIR$PREFIX."
fi
