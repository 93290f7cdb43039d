#!/usr/bin/env bash
# ./dev test [--all] [--soak] [CTEST_OPTION...]
#
# A test with the CTest label `all` runs only with --all. One labelled `nosan` is left out of the
# sanitizers' runs.
source "$(dirname "$0")/common.sh"

all=false
ctest_options=()
for argument in "$@"; do
  case $argument in
    --all) all=true ;;
    --soak) export SOAK=1 ;;
    *) ctest_options+=("$argument") ;;
  esac
done

# Whatever the tests labelled `all` need is set up here, or listed in full_test_packages.
prepare_full_tests() {
  install_packages "${full_test_packages[@]}"
  unpack_packages "$cache/slurm" "${slurm_packages[@]}"
  # conda-forge's torchrun is much newer than Debian's, and quicker to install.
  if ! command -v micromamba >/dev/null; then
    install_packages python3-torch
  elif [[ ! -x $cache/torch/bin/torchrun ]]; then
    say "Installing PyTorch into $cache/torch"
    micromamba create -q -y -p "$cache/torch" -c conda-forge pytorch-cpu 'libblas=*=*openblas' >&2
  fi
}

# test_preset PRESET LABELS_LEFT_OUT
test_preset() {
  local preset=$1 wrapper=()
  # Older sanitizer runtimes crash at random under newer kernels' address randomisation.
  if [[ $preset != release ]] && setarch -R true 2>/dev/null; then wrapper=(setarch -R); fi

  say "Building ($preset)"
  configure "$preset" -DBUILD_TESTING=ON
  cmake --build "build/$preset"
  say "Testing ($preset)"
  "${wrapper[@]}" ctest --test-dir "build/$preset" --output-on-failure --no-tests=error \
    --parallel "${CTEST_PARALLEL_LEVEL:-2}" --output-junit results.xml \
    --test-output-size-passed 1000000 --label-exclude "^($2)\$" "${ctest_options[@]}" ||
    failed+=("$preset")
}

failed=()
install_packages "${build_packages[@]}" "${test_packages[@]}"
if $all; then
  prepare_full_tests
  test_preset release none
  test_preset asan nosan
  test_preset tsan nosan
else
  test_preset release all
fi
[[ ${#failed[@]} -eq 0 ]] || die "tests failed in: ${failed[*]}"
