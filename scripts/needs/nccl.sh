# shellcheck shell=bash disable=SC2154
# NCCL's own header: the CUDA toolkit's, or else the nearest version on conda-forge.
if $all && [[ ! -e /usr/local/cuda/include/nccl.h && ! -e /usr/include/nccl.h ]]; then
  if [[ ! -e $cache/nccl/include/nccl.h ]]; then
    command -v micromamba >/dev/null || die "the NCCL tests need nccl.h, or micromamba to fetch it"
    say "Installing NCCL into $cache/nccl"
    micromamba create -q -y --no-deps -p "$cache/nccl" -c conda-forge nccl=2.29.2.1 >&2
  fi
  export NCCL_INCLUDE_DIR=$cache/nccl/include
fi
