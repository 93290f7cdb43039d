# shellcheck shell=bash disable=SC2154
# The release of NCCL that the drop-in follows. The tests use its header and its list of functions.
if $all; then
  install_packages python3-venv
  nccl_environment=$(python_environment nccl nvidia-nccl-cu13==2.32.3)
  NCCL_ROOT=$(echo "$nccl_environment"/lib/python3*/site-packages/nvidia/nccl)
  export NCCL_ROOT
fi
