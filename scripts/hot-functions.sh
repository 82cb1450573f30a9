#!/bin/sh
# hot-functions.sh WORKLOAD INSTALLED STATIC: prints the functions that these two recorders run on a
# busy host, as the patterns of brr-record/hot-functions.txt. The recorders must have their symbols.
set -eu
unset RUST_BACKTRACE
work=$(mktemp -d)
"$1" run xdp_nat xdp_router xdp_sketch xdp_tunnel tail_chain >/dev/null &
packets=$!
"$1" syscalls syscall_tracer >/dev/null &
trap 'rm -rf "$work"; kill $packets $!' EXIT
installed=$(realpath "$2") static=$(realpath "$3")
cd "$work"

# run_by RECORDER: gives each function a breakpoint that goes when it is first hit.
run_by() {
    nm -n "$1" | awk '$2 ~ /^[tTW]$/ { print $1, $3 }' >functions
    main=$(awk '$2 == "main" { print $1 }' functions)
    {
        echo "set \$base = (long) &main - 0x$main"
        awk '{ print "tbreak *$base + 0x" $1 }' functions
    } >breakpoints
    # This loop ends with an error when the recorder exits.
    printf 'while 1\ncontinue\nend\n' >go
    rm -f a.brr
    gdb -nx -batch -readnever -ex 'set breakpoint always-inserted on' \
        -ex "starti -o a.brr -d 30s --keep-all -F 4999" -x breakpoints -x go \
        -ex "starti -o a.brr -d 15s --force" -x go "$1" >log 2>&1 || :
    [ "$(grep -c 'brr-record: wrote' log)" = 2 ] || { tail log >&2 && exit 1; }
    # A function may have several names, of which gdb reports one.
    sed -n 's/.*Temporary breakpoint \([0-9]*\), .*/\1/p' log |
        awk 'NR == FNR { hit[$1]; next } FNR in hit { at = $1 } $1 "" == at "" { print $2 }' - functions
}
run_by "$installed" >first
run_by "$static" >second

echo '# The functions that a usual recording runs, from make hot-functions. build.rs says what for.'
# The C library's functions cannot be moved one by one. In Rust's names, the hashes of crates and the
# references back differ from build to build, as do the suffixes of copies.
grep '^_R' second | cat first - |
    sed -E '/^_R/s/(Cs|B)[0-9A-Za-z]*_/*/g; s/\.(llvm|part|isra|constprop|[0-9]).*/*/; s/(.{160}).+/\1*/' |
    tr -s '*' | LC_ALL=C sort -u
