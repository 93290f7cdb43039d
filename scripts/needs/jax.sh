# shellcheck shell=bash disable=SC2154
# JAX, in the newest version that Python 3.11 can run.
if $all; then
  install_packages python3-venv
  jax_environment=$(python_environment jax jax==0.10.2)
  configure release -DCONVOKE_JAX_PYTHON:FILEPATH="$jax_environment/bin/python"
fi
