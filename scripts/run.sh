#!/usr/bin/env bash
# ./dev run [BENCH_OPTION...]
source "$(dirname "$0")/common.sh"

install_packages "${build_packages[@]}"
build_product

# One rank a core, from 2 to 4. A later option overrides an earlier one.
cores=$(nproc)
ranks=$((cores < 2 ? 2 : cores > 4 ? 4 : cores))
exec build/release/bin/convoke bench -n "$ranks" -b 8 -e 16M -f 8 "$@"
