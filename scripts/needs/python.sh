# shellcheck shell=bash disable=SC2154
# The Python package, and PyTorch, whose torchrun the launchers' tests use too.
if $all; then
  source scripts/python.sh
  configure_python_package
  python_with_torch=$(torch_python)
  configure release -DCONVOKE_TORCH_PYTHON="$python_with_torch"
fi
