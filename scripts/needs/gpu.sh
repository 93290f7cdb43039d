# shellcheck shell=bash disable=SC2154
# nvcc, without which the GPU kernels, the simulated driver and their tests are left out.
if $all && ! command -v nvcc >/dev/null && [[ ! -x /usr/local/cuda/bin/nvcc ]]; then
  if [[ ! -x $cache/cuda/bin/nvcc ]]; then
    command -v micromamba >/dev/null || die "the GPU tests need nvcc, or micromamba to install it"
    say "Installing nvcc into $cache/cuda"
    micromamba create -q -y -p "$cache/cuda" -c conda-forge cuda-version=13.0 cuda-nvcc-impl \
      cuda-driver-dev >&2
  fi
  export CUDA_HOME=$cache/cuda
fi
