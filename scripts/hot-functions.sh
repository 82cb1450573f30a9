#!/bin/sh
# hot-functions.sh RECORDER WORKLOAD: prints the functions that a recording of a busy host runs, as
# the patterns of brr-record/hot-functions.txt. The recorder must have its symbols.
set -eu
recorder=$1 workload=$2
work=$(mktemp -d)
"$workload" run xdp_nat xdp_router xdp_sketch xdp_tunnel tail_chain >/dev/null &
packets=$!
"$workload" syscalls syscall_tracer >/dev/null &
trap 'kill $packets $!; rm -rf "$work"' EXIT

# Each function gets a breakpoint that goes when it is first hit.
nm -n "$recorder" | awk '$2 ~ /^[tTW]$/ && !seen[$1]++ { print $1, $3 }' >"$work/functions"
main=$(awk '$2 == "main" { print $1 }' "$work/functions")
{
    echo "set \$base = (long) &main - 0x$main"
    awk '{ print "tbreak *$base + 0x" $1 }' "$work/functions"
} >"$work/set"
printf 'while 1\ncontinue\nend\n' >"$work/go"
# The loop ends with an error when the recorder exits.
gdb -nx -batch -readnever -ex 'set breakpoint always-inserted on' \
    -ex "starti -o $work/a.brr -d 30s --keep-all -F 4999" -x "$work/set" -x "$work/go" \
    -ex "starti -o $work/a.brr -d 15s --force" -x "$work/go" "$recorder" >"$work/log" 2>&1 || :
[ "$(grep -c 'brr-record: wrote' "$work/log")" = 2 ] || { tail "$work/log" >&2 && exit 1; }

echo '# The functions that a usual recording runs. `make hot-functions` writes this; see build.rs.'
# The hashes in Rust's names, and the suffixes of copies, differ from build to build.
sed -n 's/.*Temporary breakpoint \([0-9]*\), .*/\1/p' "$work/log" |
    awk 'NR == FNR { hit[$1]; next } FNR in hit { print $2 }' - "$work/functions" |
    sed -E 's/17h[0-9a-f]{16}E.*/17h*/; /^_R/s/Cs[0-9A-Za-z]+_/*/g; s/\.(llvm|part|isra|constprop|[0-9]).*/.*/' |
    LC_ALL=C sort -u
