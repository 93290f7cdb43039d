# shellcheck shell=bash disable=SC2154
# JAX.
if $all; then
  install_packages python3-venv
  source scripts/python.sh
  jax_environment=$(python_environment jax "jax==$tested_jax")
  configure release -DCONVOKE_JAX_PYTHON:FILEPATH="$jax_environment/bin/python"
fi
