#!/bin/sh
# cross.sh FOLDER: builds brr-record and brr-workload for the arm64 guest, into FOLDER.
set -eu

here=$(cd "$(dirname "$0")" && pwd)
target=aarch64-unknown-linux-gnu
sysroot=$("$here/fetch.sh" arm64)/sysroot

# Rust's library for arm64 comes from rustup, or else with a toolchain from conda-forge.
toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/brr/rust-arm64
if [ ! -d "$(rustc --print sysroot)/lib/rustlib/$target" ]; then
    if [ ! -x "$toolchain/bin/cargo" ] && ! rustup target add $target; then
        micromamba create -q -y -p "$toolchain" -c conda-forge --no-deps rust=1.94.0 \
            rust-std-$target=1.94.0 rust-std-x86_64-unknown-linux-gnu=1.94.0
    fi
    if [ -x "$toolchain/bin/cargo" ]; then
        PATH=$toolchain/bin:$PATH
        unset RUSTC LD_LIBRARY_PATH
    fi
fi

libraries=$sysroot/usr/lib/aarch64-linux-gnu
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS="-L $libraries"
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
export CFLAGS_aarch64_unknown_linux_gnu="-idirafter $sysroot/usr/include"
export PKG_CONFIG_ALLOW_CROSS=1

# Emulation is slow, so the workspace's own code is optimised a little.
cd "$here/../../.."
cargo build --quiet --target $target --target-dir "$1/target" \
    --config profile.dev.opt-level=1 --config 'profile.dev.package."*".opt-level=0' \
    -p brr-record -p brr-benches --bin brr-record --bin brr-workload
for name in brr-record brr-workload; do
    ln -f "$1/target/$target/debug/$name" "$1/$name"
done
