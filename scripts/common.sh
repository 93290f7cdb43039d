# shellcheck shell=bash
# What every ./dev command starts with. It leaves the shell in the repository's root.
set -euo pipefail

cd -P "$(dirname "${BASH_SOURCE[0]}")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/convoke

# With paths taken as relative to the root, a clone elsewhere hits the same compiler cache.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
# Otherwise a file that misses the cache is preprocessed twice.
export CCACHE_DEPEND=1
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
export PATH=$PATH:/usr/sbin:/sbin

source scripts/packages.sh

say() { echo "== $*" >&2; }

die() {
  echo "./dev: $*" >&2
  exit 1
}

# configure PRESET [CMAKE_OPTION...]
configure() {
  cmake --preset "$@" --log-level=WARNING -DCONVOKE_WERROR="${WERROR:-0}" >/dev/null
}

# Builds the libraries and the tool. A tree that is set up for the tests stays so.
build_product() {
  local testing=OFF
  if grep -qs '^BUILD_TESTING:BOOL=ON' build/release/CMakeCache.txt; then testing=ON; fi
  say "Building"
  configure release -DBUILD_TESTING=$testing
  cmake --build build/release --target convoke convoke_tool >&2
}

# python_environment NAME PIP_ARGUMENT...
# Prints the path of a cached virtual environment, which is made again when the arguments change.
python_environment() {
  local folder=$cache/python/$1 wanted="${*:2}"
  if [[ ! -x $folder/bin/python || $(cat "$folder/installed" 2>/dev/null) != "$wanted" ]]; then
    say "Installing $wanted into $folder"
    python3 -m venv --clear "$folder" >&2 || return
    "$folder/bin/pip" install --quiet --disable-pip-version-check "${@:2}" >&2 || return
    echo "$wanted" >"$folder/installed"
  fi
  echo "$folder"
}
