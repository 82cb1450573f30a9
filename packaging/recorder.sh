#!/bin/sh
# recorder.sh ARCH: builds the static recorder for x86_64 or aarch64, and prints its path.
set -eu
cd "$(dirname "$0")/.."
triple=$1-unknown-linux-gnu
target=${CARGO_TARGET_DIR:-$PWD/target}/static-$1

# Linked statically, the getrandom crate would not find the system call, and need /dev/urandom.
flags="'-C', 'target-feature=+crt-static', '--cfg', 'getrandom_backend=\"linux_getrandom\"'"
# Packed, the relocations that it reads at its start are a fortieth of the size.
flags="$flags, '-C', 'link-arg=-Wl,-z,pack-relative-relocs'"
env "LIBBPF_SYS_LIBRARY_PATH_$(uname -m)_unknown_linux_gnu=/usr/lib/$(uname -m)-linux-gnu" \
    scripts/cargo-for.sh "$triple" build --release -p brr-record --features libbpf-rs/static \
    --config brr-record/.cargo/config.toml \
    --config "profile.release.strip = ${CARGO_PROFILE_RELEASE_STRIP:-true}" \
    --target-dir "$target" --config "target.$triple.rustflags = [$flags]" >&2
echo "$target/$triple/release/brr-record"
