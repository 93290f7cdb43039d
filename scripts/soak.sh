#!/usr/bin/env bash
# scripts/soak.sh [clang] [wheel] [deb] [bare]: the slow checks of portability and packaging.
#
# With SOAK_CCACHE set to a ccache folder, `bare` builds through that cache.
source "$(dirname "$0")/common.sh"

# Everything builds with clang, with no warnings, and the result works.
check_clang() {
  install_packages "${build_packages[@]}" "${test_packages[@]}" clang
  CC=clang CXX=clang++ WERROR=1 configure release -B build/clang -DCMAKE_BUILD_TYPE=None \
    -DCONVOKE_WITH_CUDA=OFF
  cmake --build build/clang -- -k0
  CONVOKE_INTERFACES=lo build/clang/bin/convoke bench -n 2 -e 64K -f 8
}

# Outside the checkout and in a clean environment, the wheel runs a job of three ranks.
check_wheel() {
  scripts/package.sh wheel
  python3 -m venv "$scratch/environment"
  "$scratch/environment/bin/pip" install --quiet build/packages/*-manylinux_2_28_*.whl
  cp examples/allreduce.py "$scratch"
  cd "$scratch"
  env -i PATH="$scratch/environment/bin" CONVOKE_INTERFACES=lo \
    convoke run -n 3 -- python allreduce.py | grep -o 'rank . has .*' | sort >answers
  printf 'rank %d has 6\n' 0 1 2 | diff - answers
}

# In a minimal Debian, apt installs the package with all that it needs.
check_deb() {
  scripts/package.sh deb
  cp build/packages/*.deb "$scratch"
  in_minimal_debian '
    apt-get install -qq -y --no-install-recommends ./*.deb
    ldconfig -p | grep libconvoke.so.1
    CONVOKE_INTERFACES=lo convoke bench -n 2'
}

# In a minimal Debian with only git and a clone of HEAD, ./dev needs no help.
check_bare() {
  git clone --quiet --no-hardlinks . "$scratch/convoke"
  in_minimal_debian '
    apt-get install -qq -y --no-install-recommends git
    cd convoke
    CONVOKE_INTERFACES=lo ./dev run
    ./dev test'
}

# in_minimal_debian SCRIPT: runs it beside a copy of the scratch folder's files.
in_minimal_debian() {
  install_packages debootstrap util-linux
  as_root env SOAK_CCACHE="${SOAK_CCACHE:-}" WERROR="${WERROR:-0}" \
    scripts/soak_debian.sh "$scratch" "$1"
}

[[ $# -gt 0 ]] || set -- clang wheel deb bare
for part in "$@"; do
  declare -F "check_$part" >/dev/null || die "soak takes clang, wheel, deb or bare, not '$part'"
done

# Each part runs in a shell of its own, which its first failure ends.
set +e
failed=()
for part in "$@"; do
  say "Soak: $part"
  (
    set -e
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    "check_$part"
  )
  status=$?
  [[ $status -eq 0 ]] || failed+=("$part")
done
[[ ${#failed[@]} -eq 0 ]] || die "soak failed: ${failed[*]}"
say "Soak passed: $*"
