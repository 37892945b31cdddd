#!/bin/sh
# Unpacks the kit into a temporary folder, and runs it: run.sh [SECONDS [--stable] [WORD...]]
# It takes at most SECONDS, 540 by default. With words, it runs only the items that have one of them in their name.
# --stable hides the features that browsers offer only behind a flag, such as subgroup matrices.
set -eu
seconds=${1:-540}
case $seconds in *[!0-9]*) echo "The first argument is a number of seconds, not $seconds." >&2; exit 2 ;; esac
[ $# -eq 0 ] || shift
kit=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
began=$(date +%s)
tar -xJf "$kit/programs.tar.xz" -C "$work"
tar -xJf "$kit/models.tar.xz" -C "$work"
cd "$work"
# The kit's Vulkan loader serves where the machine has none.
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$work/lib"
./node kit/runner.mjs $((seconds - $(date +%s) + began)) "$@"
