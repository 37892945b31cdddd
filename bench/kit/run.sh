#!/bin/sh
# Unpacks the kit into a temporary folder, and runs it. An argument is the most seconds that it may take, 540 by default.
set -eu
kit=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
began=$(date +%s)
tar -xJf "$kit/programs.tar.xz" -C "$work"
tar -xJf "$kit/models.tar.xz" -C "$work"
cd "$work"
# The kit's Vulkan loader serves where the machine has none.
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$work/lib"
./node kit-runner.mjs $((${1:-540} - $(date +%s) + began))
