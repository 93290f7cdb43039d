# shellcheck shell=bash disable=SC2154
# libfabric 2.x, beside Debian's 1.x.
if $all && [[ ! -e $cache/libfabric/lib/libfabric.so.1 ]]; then
  command -v micromamba >/dev/null || die "the tests on libfabric 2 need micromamba"
  say "Installing libfabric 2 into $cache/libfabric"
  micromamba create -q -y -p "$cache/libfabric" -c conda-forge 'libfabric>=2,<3' >&2
fi
