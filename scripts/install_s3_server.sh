#!/bin/sh
# Provides .venv/s3/bin/rclone, the S3 server of the fleet tests. Without it they skip, or fail under CI=true.
set -eu

prefix="$(cd "$(dirname "$0")/.." && pwd)/.venv/s3"

serves_s3() {  # rclone does from version 1.65 on
    "$1" serve s3 --help 2>/dev/null | grep -q -e --auth-key
}

if serves_s3 "$prefix/bin/rclone"; then
    :
elif serves_s3 rclone; then
    mkdir -p "$prefix/bin"
    ln -sf "$(command -v rclone)" "$prefix/bin/rclone"
elif command -v micromamba >/dev/null; then
    rm -rf "$prefix"  # what an interrupted installation left
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge 'rclone>=1.65'
else
    echo "No S3 server for the fleet tests: install micromamba, or rclone 1.65 or later, and run $0 again." >&2
    exit 0
fi
echo "S3 server: $("$prefix/bin/rclone" version | head -n 1)"
