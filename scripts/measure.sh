#!/usr/bin/env bash
# ./dev measure NAME [OPTION...]
#
# Runs tools/measure/NAME.py, which may import the cluster tests' harness and tools/compare. Its
# line `# programs: TARGET...` names the CMake targets to build, whose paths harness.program gives.
export CALLERS_FOLDER=$PWD
source "$(dirname "$0")/common.sh"

benchmark=tools/measure/${1:-}.py
if [[ ! -f $benchmark ]]; then
  die "measure takes one of: $(basename --suffix=.py tools/measure/*.py | xargs)"
fi
read -ra programs < <(sed -n 's/^# programs: //p' "$benchmark") ||
  die "$benchmark has no line '# programs: TARGET...'"

install_packages "${build_packages[@]}" "${test_packages[@]}" "${compare_packages[@]}" libfabric-bin
say "Building"
configure release -DBUILD_TESTING=ON
cmake --build build/release --target "${programs[@]}" >&2

for program in "${programs[@]}"; do
  path=$(find "$PWD/build/release" -type f -name "$program" -print -quit)
  if [[ $program == convoke_tool ]]; then path=$PWD/build/release/bin/convoke; fi
  export "PROGRAM_$program=$path"
done
export PYTHONPATH=$PWD/tests/cluster:$PWD/tests/failures:$PWD/tools PYTHONDONTWRITEBYTECODE=1
exec python3 "$benchmark" "${@:2}"
