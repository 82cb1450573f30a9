#!/bin/sh
# fetch.sh 5.10|6.1|6.12|arm64: unpacks a guest's kernel from Debian into the user's cache, once, and
# prints the folder. It installs nothing and needs no root.
set -eu

case $1 in
arm64) version=6.1 arch=arm64 ;;
*) version=$1 arch=amd64 ;;
esac
cache=${XDG_CACHE_HOME:-$HOME/.cache}/brr/guests
guest=$cache/$1
mkdir -p "$cache"
echo "$guest"
exec >&2 9>"$guest.lock"
flock 9
[ ! -d "$guest" ] || exit 0

work=$(mktemp -d "$guest.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial guest

# Linux 5.10 is in Debian 11, which is asked of the source that the machine has Debian 12 from.
if [ "$version" = 5.10 ]; then
    # shellcheck disable=SC2016 # apt fills these in.
    apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
        sed -n 's/^bookworm \(.*\)/deb \1 bullseye main/p' | head -n 1 >sources.list
    printf 'Dir::Etc::SourceList "%s";\nDir::Etc::SourceParts "/dev/null";\n' "$work/sources.list"
fi >apt.conf

# apt with package lists of its own, so that other releases and architectures leave the machine's alone.
own() {
    tool=$1
    shift
    "$tool" -q -c "$work/apt.conf" -o APT::Architecture=$arch -o APT::Architectures=$arch \
        -o Dir::Cache="$work" -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null "$@"
}

# unpack FOLDER PACKAGE...
unpack() {
    folder=$1
    shift
    own apt-get download "$@"
    for deb in ./*.deb; do
        dpkg-deb -x "$deb" "$folder"
        rm "$deb"
    done
}

# Other sources of the machine's may fail to update; the search below tells whether Debian's did.
own apt-get update || :
package=$(own apt-cache search -n "^linux-image-${version}[.].*-cloud-$arch-unsigned\$" |
    cut -d ' ' -f 1 | sort -V | tail -n 1)
if [ -z "$package" ]; then
    echo "apt has no Linux $version for $arch; the guests need the sources of Debian 12"
    exit 1
fi
unpack kernel "$package"
mv kernel/boot/vmlinuz-* guest/vmlinuz
mv kernel/lib/modules guest/modules

if [ $arch = arm64 ]; then
    # `sysroot` is for linking, and `root` is the part of it that the guest runs.
    unpack guest/sysroot busybox-static dash util-linux libc6 libcap-ng0 libgcc-s1 libstdc++6 \
        libelf1 libelf-dev zlib1g zlib1g-dev
    cd guest
    mkdir -p root/usr/bin root/lib
    cp sysroot/bin/busybox sysroot/bin/dash sysroot/usr/bin/setpriv root/usr/bin
    find sysroot/lib/aarch64-linux-gnu sysroot/usr/lib/aarch64-linux-gnu -maxdepth 1 \
        -name '*.so.[0-9]' -exec cp -L -t root/lib {} +
    ln -sf ../../../lib/aarch64-linux-gnu/libz.so.1 sysroot/usr/lib/aarch64-linux-gnu/libz.so
fi
mv "$work/guest" "$guest"
