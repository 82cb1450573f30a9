#!/bin/sh
# hot-functions.sh WORKLOAD INSTALLED STATIC: prints the functions that these two recorders run on a
# busy host, as the patterns of brr-record/hot-functions.txt. The recorders must have their symbols.
set -eu
work=$(mktemp -d)
"$1" run xdp_nat xdp_router xdp_sketch xdp_tunnel tail_chain >/dev/null &
packets=$!
"$1" syscalls syscall_tracer >/dev/null &
trap 'rm -rf "$work"; kill $packets $!' EXIT

# run_by RECORDER: gives each function a breakpoint that goes when it is first hit.
run_by() {
    nm -n "$1" | awk '$2 ~ /^[tTW]$/ && !seen[$1]++ { print $1, $3 }' >"$work/functions"
    main=$(awk '$2 == "main" { print $1 }' "$work/functions")
    {
        echo "set \$base = (long) &main - 0x$main"
        awk '{ print "tbreak *$base + 0x" $1 }' "$work/functions"
    } >"$work/set"
    # This loop ends with an error when the recorder exits.
    printf 'while 1\ncontinue\nend\n' >"$work/go"
    rm -f "$work/a.brr"
    gdb -nx -batch -readnever -ex 'set breakpoint always-inserted on' \
        -ex "starti -o $work/a.brr -d 30s --keep-all -F 4999" -x "$work/set" -x "$work/go" \
        -ex "starti -o $work/a.brr -d 15s --force" -x "$work/go" "$1" >"$work/log" 2>&1 || :
    [ "$(grep -c 'brr-record: wrote' "$work/log")" = 2 ] || { tail "$work/log" >&2 && exit 1; }
    sed -n 's/.*Temporary breakpoint \([0-9]*\), .*/\1/p' "$work/log" |
        awk 'NR == FNR { hit[$1]; next } FNR in hit { print $2 }' - "$work/functions"
}
run_by "$2" >"$work/installed"
run_by "$3" >"$work/static"

echo '# The functions that a usual recording runs, from make hot-functions. build.rs says what for.'
# The C library's functions cannot be moved one by one. The hashes in Rust's names, and the suffixes
# of copies, differ from build to build.
grep -E '^_(ZN|R)' "$work/static" | cat "$work/installed" - |
    sed -E 's/17h[0-9a-f]{16}E.*/17h*/; /^_R/s/Cs[0-9A-Za-z]+_/*/g; s/\.(llvm|part|isra|constprop|[0-9]).*/.*/' |
    LC_ALL=C sort -u
