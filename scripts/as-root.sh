#!/bin/sh
# as-root.sh COMMAND...: runs a command as root, through sudo if need be, in the same environment.
set -eu
[ "$(id -u)" != 0 ] || exec "$@"
exec sudo --preserve-env env PATH="$PATH" "$@"
