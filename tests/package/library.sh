#!/bin/sh
# Usage: make test-library
# The libraries, the headers and the examples, as a program that embeds Plait meets them.
# shellcheck disable=SC2317 # checks are called by name
set -u
# shellcheck source=tests/package/harness.sh
. tests/package/harness.sh

warnings='-Wall -Wextra -Wpedantic -Wshadow -Werror'

# Both ways: nothing else is exported, and nothing declared is missing.
exports_only_the_api() {
    echo '#include "plait/plait.h"' | cc -E -P -I "$checkout/include" -x c - | tr '\n;' ' \n' |
        sed -n 's/.*visibility("default")))[^(]*[ *]\(plait_[a-z0-9_]*\) *(.*/\1/p' | sort >declared
    test -s declared
    case $1 in
    *.so) nm --dynamic --defined-only "$PLAIT_BUILD/$1" ;;
    *) nm --extern-only --defined-only "$PLAIT_BUILD/$1" ;;
    esac | awk 'NF == 3 { print $3 }' | sort | diff declared -
}

# What is in .data.rel.ro is constant once loaded, and .tdata and .tbss belong to one thread.
has_no_mutable_globals() {
    objdump --syms "$PLAIT_BUILD/libplait.a" >symbols
    grep -q ' O \.rodata' symbols
    grep -E ' O (\.l?data|\.l?bss|\*COM\*)' symbols | grep -v ' \.data\.rel\.ro' | none writable
}

# each_header_stands_alone COMPILER LANGUAGE STANDARD
each_header_stands_alone() {
    for header in "$checkout"/include/plait/*.h; do
        # shellcheck disable=SC2086 # a list of words
        echo "#include <plait/${header##*/}>" |
            "$1" -x "$2" -std="$3" $warnings -I "$checkout/include" -fsyntax-only -
    done
}

# macros_work COMPILER LANGUAGE STANDARD
macros_work() {
    # shellcheck disable=SC2086 # a list of words
    "$1" -x "$2" -std="$3" -O2 $warnings -I "$checkout/include" "$checkout/tests/package/macros.c" \
        -L "$PLAIT_BUILD" -Wl,-rpath,"$PLAIT_BUILD" -lplait
    ./a.out
}

compiles_as_cxx() {
    echo "#include <plait/plait.h>
          void f() { (void)$1; }" | g++ -x c++ -std=c++17 -I "$checkout/include" -fsyntax-only -
}

cxx_refuses_what_does_not_fit() {
    full=$(yes '.value = 1,' | head -n 31 | tr -d '\n')
    compiles_as_cxx "PLAIT_STATE($full)"
    compiles_as_cxx "PLAIT_STATE($full .value = 2)" 2>&1 | grep 'failed: more than 32 settings'
    compiles_as_cxx "PLAIT_SHAPE(1, 2, 3, 4, 5, 6, 7, 8, 9)" 2>&1 | grep 'failed: more axes'
}

byol_learns() {
    need_images
    byol_trains "$PLAIT_BUILD/examples/byol"
}

own_loss_learns() {
    "$PLAIT_BUILD/examples/own_loss" >losses
    falls losses 0.2
}

engine_learns() {
    "$PLAIT_BUILD/examples/engine" >known
    cat known
    awk 'NR == 1 { first = $4 } { last = $4 } END { exit !(last >= first + 20) }' known
}

select_columns_finds_them() {
    found=$("$PLAIT_BUILD/examples/select_columns" | awk '/matters/ { print $2 }' | sort | xargs)
    [ "$found" = "x2 x5 x9" ]
}

# shellcheck disable=SC2016 # Markdown's fences
the_readme_shows_a_real_step() {
    command -v dot >/dev/null || skip "Graphviz is missing"
    shown=$(sed -n '/^```c$/,/^```$/{/```/!p}' "$checkout/README.md")
    [ -n "$shown" ]
    case $(cat "$checkout/examples/draw_plan.c") in *"$shown"*) ;; *) return 1 ;; esac
    "$PLAIT_BUILD/examples/draw_plan" | grep -o 'fusion: [^<]*' >drawn
    grep -o 'fusion: [^<]*' "$checkout/docs/plan.svg" | diff - drawn
}

# shellcheck disable=SC2016 # Markdown's fences
the_manuals_program_learns() {
    need_images
    sed -n '/^```c$/,/^```$/{/```/!p}' "$checkout/docs/graphs.md" >mine.c
    cc -Wall -Werror -I "$checkout/include" mine.c -L "$PLAIT_BUILD" -Wl,-rpath,"$PLAIT_BUILD" -lplait
    zcat /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz | tail -c +17 | ./a.out >printed
    awk 'END { exit !($4 < -5) }' printed
}

own_communicator_trains_two_teams() {
    command -v mpicc >/dev/null || skip "mpicc is missing"
    mpicc -std=c11 -I "$checkout/include" "$checkout/examples/own_communicator.c" \
        -L "$PLAIT_BUILD" -Wl,-rpath,"$PLAIT_BUILD" -lplait
    mpirun --allow-run-as-root --oversubscribe --bind-to none --timeout 300 \
        --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl self,vader -n 3 ./a.out >printed
    grep 'lr 0.01$' printed >pair
    grep 'lr 0.005$' printed >single
    falls pair 0.2
    falls single 0.2
    [ "$(awk '$2 == 0 { print $4 }' printed | uniq | wc -l)" = 1 ]
}

check exports_only_the_api libplait.so
check exports_only_the_api libplait.a
check has_no_mutable_globals
for dialect in 'gcc c c11' 'clang c c11' 'g++ c++ c++17' 'clang++ c++ c++17'; do
    # shellcheck disable=SC2086 # three words
    set -- $dialect
    check each_header_stands_alone "$@"
    check macros_work "$@"
done
check cxx_refuses_what_does_not_fit
check byol_learns
check own_loss_learns
check engine_learns
check select_columns_finds_them
check the_readme_shows_a_real_step
check the_manuals_program_learns
check own_communicator_trains_two_teams
finish
