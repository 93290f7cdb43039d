# shellcheck shell=bash disable=SC2154
# The Python package, and PyTorch.
if $all; then
  source scripts/python.sh
  configure_python_package
fi
