#!/usr/bin/env bash
# ./dev package [deb] [sdist] [wheel]
source "$(dirname "$0")/common.sh"

packages=${PACKAGES_FOLDER:-$PWD/build/packages}

make_deb() {
  install_packages "${build_packages[@]}" dpkg-dev file
  build_product
  cmake --build build/release --target convoke_static convoke_nccl >&2
  rm -f "$packages"/*.deb
  cpack --config build/release/CPackConfig.cmake -B build/release/deb >&2
  mv build/release/deb/*.deb "$packages"
}

make_sdist() {
  local builder
  install_packages python3-venv
  builder=$(python_environment packaging build)
  rm -f "$packages"/*.tar.gz
  "$builder/bin/python" -m build --sdist --outdir "$packages" . >&2
}

make_wheel() {
  install_packages cmake ninja-build ccache unzip
  make_sdist
  rm -f "$packages"/*.whl
  scripts/package_wheel.sh "$packages"/*.tar.gz "$packages"
}

[[ $# -gt 0 ]] || set -- deb wheel
for kind in "$@"; do
  declare -F "make_$kind" >/dev/null || die "package takes deb, sdist or wheel, not '$kind'"
done

# Packages hold the GPU kernels, which need nvcc.
if [[ $* != sdist ]]; then all=true source scripts/needs/gpu.sh; fi

mkdir -p "$packages"
for kind in "$@"; do
  say "Making the $kind"
  "make_$kind"
done
ls -d "$packages"/*
