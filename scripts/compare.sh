#!/usr/bin/env bash
# ./dev compare [OPTION...]
callers_folder=$PWD
source "$(dirname "$0")/common.sh"

if [[ " $* " != *" --help "* && " $* " != *" -h "* ]]; then
  install_packages "${build_packages[@]}" "${compare_packages[@]}"
  build_product
fi

export PYTHONPATH=$PWD/tools
cd "$callers_folder" || exit
exec python3 -m compare "$@"
