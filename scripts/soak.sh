#!/usr/bin/env bash
# scripts/soak.sh [clang] [wheel] [torch] [deb] [bare]: the slow checks of portability and packaging.
#
# With SOAK_CCACHE set to a ccache folder, `bare` builds through that cache.
source "$(dirname "$0")/common.sh"
source scripts/python.sh

# Every file builds by itself with clang, with no warnings, and the result works.
check_clang() {
  install_packages "${build_packages[@]}" "${test_packages[@]}" clang
  CC=clang CXX=clang++ WERROR=1 configure release -B build/clang -DCMAKE_BUILD_TYPE=None \
    -DCONVOKE_WITH_CUDA=OFF -DCONVOKE_UNITY_BUILD=OFF
  cmake --build build/clang -- -k0
  CONVOKE_INTERFACES=lo build/clang/bin/convoke bench -n 2 -e 64K -f 8
}

# In a minimal Debian, the wheel runs jobs with no compiler, for a user that has no home and no name.
check_wheel() {
  scripts/package.sh wheel
  "$(python_environment packaging build)/bin/pip" download --quiet --dest "$scratch/wheels" \
    build/packages/*-manylinux_2_28_*.whl "torch==$tested_torch" "jax==$tested_jax"
  cp examples/{allreduce.py,ddp.py,frameworks/jax_shard_map.py} "$scratch"
  chmod -R a+rX "$scratch"
  # shellcheck disable=SC2016 # it is expanded in there
  in_minimal_debian '
    apt-get install -qq -y --no-install-recommends python3-venv iproute2
    python3 -m venv /opt/jobs
    /opt/jobs/bin/pip install --quiet --no-index --no-compile wheels/*
    [[ -z $(type -P c++ g++ clang++ cc) ]]
    job() {
      unshare --net sh -c "ip link set lo up && exec \"\$@\"" job \
        setpriv --reuid=54321 --regid=0 --clear-groups env -i PATH=/opt/jobs/bin CONVOKE_LOG=info \
        convoke run -n 3 --replace-gloo -- python "$1" 2>&1 | tee -a /dev/stderr
    }
    [[ $(job allreduce.py | grep -c "has 6") == 3 ]]
    [[ $(job ddp.py) == *"loss on 3 ranks: 0.000000"* ]]
    [[ $(job jax_shard_map.py | grep -c "Convoke is serving\|result: ") == 6 ]]'
}

# The wheel's ready backends pass the tests on the last release of each version of PyTorch.
check_torch() {
  local release name wheels=(build/packages/*-manylinux_2_28_*.whl)
  [[ $(unzip -l "${wheels[0]}" | grep -c backends/PyTorch) == "${#torch_releases[@]}" ]] ||
    scripts/package.sh wheel
  python3 -m venv "$scratch/python"
  for release in $(printf '%s\n' "${torch_releases[@]}" | tac | sort -t. -k2,2n -u); do
    say "PyTorch $release"
    "$scratch/python/bin/pip" install --quiet --no-compile "torch==$release" expecttest \
      build/packages/*-manylinux_2_28_*.whl
    for name in operations groups order endings training gloo reconfigure devices; do
      PYTHONPATH=tests/python XDG_CACHE_HOME=$scratch PYTHONDONTWRITEBYTECODE='' \
        "$scratch/python/bin/python" "tests/torch/test_$name.py"
    done
  done
  [[ -z $(find "$scratch/convoke" -name 'PyTorch-*.so') ]]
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

[[ $# -gt 0 ]] || set -- clang wheel torch deb bare
for part in "$@"; do
  declare -F "check_$part" >/dev/null || die "soak takes clang, wheel, torch, deb or bare, not '$part'"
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
