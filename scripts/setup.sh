#!/bin/sh
# setup.sh build|test|lint|dist|image|cluster|spark|gdb...: installs what is missing for these jobs, and says what.
set -eu
cd "$(dirname "$0")/.."

packages=
for job; do
    case $job in
    build) packages="$packages build-essential clang libelf-dev pkg-config zlib1g-dev" ;;
    lint) packages="$packages clang-format clang-tidy eslint git golang-go libbpf-dev shellcheck systemtap-sdt-dev yamllint" ;;
    test)
        # Guests, the tools that results are checked against, and compilers for timed programs.
        packages="$packages busybox-static cpio e2fsprogs qemu-system-x86 util-linux xz-utils"
        packages="$packages bpftool bpftrace iproute2 libbpf-tools linux-perf python3-venv unzip zip zstd"
        packages="$packages ethtool iperf3 redis-server strace tcpdump xdp-tools"
        packages="$packages binutils chromium systemd tmux golang-go systemtap-sdt-dev"
        packages="$packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-system-arm"
        ;;
    dist) packages="$packages binutils gcc-aarch64-linux-gnu libc6-dev-arm64-cross" ;;
    image) packages="$packages binutils busybox-static" ;;
    cluster) packages="$packages libseccomp2 libyajl2 openssl" ;;
    gdb) packages="$packages binutils gdb" ;;
    spark) packages="$packages openjdk-17-jre-headless python3-venv" ;;
    *) echo "setup.sh: there is no job $job" >&2 && exit 2 ;;
    esac
done

if ! command -v cargo >/dev/null; then
    echo "brr needs Rust 1.94 or later, with cargo on PATH" >&2
    exit 2
fi
# Elsewhere only the analyzer is built, which needs nothing more.
[ "$(uname)" = Linux ] || exit 0
if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so nothing is installed. Its packages would be:$packages" >&2
    exit 0
fi

missing=
for package in $packages; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing="$missing $package"
done
if [ -n "$missing" ]; then
    echo "Installing with apt-get:$missing" >&2
    install="apt-get -qq update; apt-get -qq install -y --no-install-recommends$missing"
    DEBIAN_FRONTEND=noninteractive scripts/as-root.sh sh -c "$install" >&2 ||
        echo "They could not be installed; going on without them." >&2
fi

cache=${XDG_CACHE_HOME:-$HOME/.cache}/brr

# pip_install MODULE PACKAGE
pip_install() {
    if ! "$cache/python/bin/python" -c "import $1" 2>/dev/null; then
        echo "Installing $2 with pip, into $cache/python" >&2
        [ -x "$cache/python/bin/pip" ] || python3 -m venv "$cache/python"
        "$cache/python/bin/pip" install --quiet --disable-pip-version-check "$2"
    fi
}

# unpack PACKAGE PROGRAM: takes one program from a package that would start a server if installed.
unpack() {
    if ! command -v "$2" >/dev/null && [ ! -x "$cache/tools/bin/$2" ]; then
        echo "Unpacking $2 from Debian's $1, into $cache/tools" >&2
        mkdir -p "$cache/tools/bin"
        folder=$(mktemp -d)
        (cd "$folder" && apt-get -qq download "$1")
        dpkg-deb --fsys-tarfile "$folder"/*.deb | tar -x -C "$cache/tools/bin" --strip-components 3 "./usr/bin/$2"
        rm -r "$folder"
    fi
}

for job; do
    case $job in
    lint)
        if ! { cargo clippy -V && cargo fmt --version; } >/dev/null 2>&1; then
            rustup component add clippy rustfmt
        fi
        ;;
    test)
        pip_install duckdb duckdb
        pip_install google.protobuf protobuf
        pip_install perfetto perfetto
        if [ ! -x "$cache/tools/bin/inferno-flamegraph" ]; then
            echo "Installing inferno with cargo, into $cache/tools" >&2
            cargo install --quiet --debug --locked --root "$cache/tools" inferno --bin inferno-flamegraph
        fi
        unpack prometheus promtool
        unpack prometheus-node-exporter prometheus-node-exporter
        ;;
    cluster)
        # These are unpacked and not installed, which would start containerd on this machine.
        if [ ! -d "$cache/cluster/debian" ]; then
            echo "Unpacking containerd, crun and runc into $cache/cluster" >&2
            (
                rm -rf "$cache/cluster/debs" && mkdir -p "$cache/cluster/debs" && cd "$cache/cluster/debs"
                apt-get -qq download containerd crun runc
                for deb in ./*.deb; do dpkg-deb -x "$deb" root; done
                mv root ../debian && rm -r ../debs
            )
        fi
        if [ ! -x "$cache/cluster/conda/bin/kubelet" ]; then
            echo "Installing Kubernetes and etcd with micromamba, into $cache/cluster" >&2
            micromamba create -q -y -p "$cache/cluster/conda" -c conda-forge etcd \
                kubernetes-client=1.34 kubernetes-node=1.34 kubernetes-server=1.34
        fi
        ;;
    spark) pip_install pyspark pyspark ;;
    esac
done
