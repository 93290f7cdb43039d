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

build_preset() {
  say "Building ($1)"
  configure "$1" -DBUILD_TESTING=ON
  cmake --build "build/$1"
}

# while_sanitizers_build COMMAND...
#
# Many tests mostly wait, so these builds get the time in which a core is idle. Linux shares the cores
# between sessions before it looks at a process's priority, so they have a session with the lowest.
# An error here comes again in build_preset, which shows it.
while_sanitizers_build() {
  configure asan
  configure tsan
  setsid chrt --idle 0 sh -c 'echo 19 >/proc/self/autogroup
    cmake --build build/asan && cmake --build build/tsan' &>/dev/null &
  local builds=$!
  trap 'kill -- "-$builds"; exit 130' INT TERM
  "$@"
  wait "$builds" || true
  trap - INT TERM
}

# test_preset PRESET LABELS_LEFT_OUT
test_preset() {
  local preset=$1 wrapper=() if_no_tests=error
  # The user's filter may match only tests that the sanitizers leave out.
  if [[ $preset != release && ${#ctest_options[@]} -gt 0 ]]; then if_no_tests=ignore; fi
  # Older sanitizer runtimes crash at random under newer kernels' address randomisation.
  if [[ $preset != release ]] && setarch -R true 2>/dev/null; then wrapper=(setarch -R); fi

  say "Testing ($preset)"
  "${wrapper[@]}" ctest --test-dir "build/$preset" --output-on-failure --no-tests=$if_no_tests \
    --parallel "${CTEST_PARALLEL_LEVEL:-2}" --output-junit results.xml \
    --test-output-size-passed 1000000 --label-exclude "^($2)\$" "${ctest_options[@]}" ||
    failed+=("$preset")
}

failed=() background_jobs=()
install_packages "${build_packages[@]}" "${test_packages[@]}"
# Each of these installs what one group of tests needs, and may read $all.
for needs in scripts/needs/*.sh; do
  # shellcheck source=/dev/null
  source "$needs"
done
for job in "${background_jobs[@]}"; do wait "$job"; done
build_preset release
if $all; then
  install_packages "${sanitizer_packages[@]}"
  while_sanitizers_build test_preset release none
  for preset in asan tsan; do
    build_preset $preset
    test_preset $preset nosan
  done
else
  test_preset release all
fi
if [[ ${SOAK:-} == 1 && ${#ctest_options[@]} -eq 0 ]]; then
  scripts/soak.sh || failed+=(scripts/soak.sh)
fi
[[ ${#failed[@]} -eq 0 ]] || die "tests failed in: ${failed[*]}"
