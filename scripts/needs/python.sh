# shellcheck shell=bash disable=SC2154
# The Python package, and PyTorch with the frameworks on top. The launchers' tests use its torchrun.
if $all; then
  source scripts/python.sh
  configure_python_package release
  python_with_torch=$(torch_python)
  fetch_model "$python_with_torch" distilbert/distilgpt2
  configure release -DCONVOKE_TORCH_PYTHON="$python_with_torch" \
    -DCONVOKE_TESTED_TORCH="$tested_torch" -DCONVOKE_TESTED_JAX="$tested_jax"
fi
