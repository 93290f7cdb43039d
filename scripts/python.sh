# shellcheck shell=bash disable=SC2034,SC2154
# The environments in which the Python package is built and tested.

# The wheel holds a backend for each of these releases. The tests run on the last PyTorch, and on
# the newest JAX that Python 3.11 can run.
torch_releases=(2.9.0 2.9.1 2.10.0 2.11.0 2.12.0 2.12.1 2.13.0 2.14.0 2.14.1 2.15.0 2.16.0)
jax_releases=(0.10.2 0.11.0 0.11.1 0.11.2 0.12.0 0.12.0.1 0.12.1 0.12.2)
tested_torch=${torch_releases[-1]}
tested_jax=${jax_releases[0]}

# configure_python_package PRESET
# Makes that build lay the package out in build/PRESET/python: target convoke_python.
configure_python_package() {
  local environment
  install_packages python3-dev python3-venv
  environment=$(python_environment package nanobind==3.1.0 numpy ml_dtypes) || return
  configure "$1" -DCONVOKE_PYTHON="$environment/bin/python"
}

# Prints the path of a Python that has PyTorch.
torch_python() {
  # PyTorch's own tests need expecttest, and torchft fails with a newer OpenTelemetry.
  local environment packages=("torch==$tested_torch" numpy expecttest
    transformers==5.27.1 accelerate==1.16.0 torchft==0.2.0 opentelemetry-sdk==1.39.0)
  if [[ ${SOAK:-} == 1 ]]; then
    packages+=(lightning==2.6.6 deepspeed==0.20.4 'ray[train]==2.61.0')
  fi
  install_packages python3-venv
  environment=$(python_environment torch "${packages[@]}") || return
  echo "$environment/bin/python"
}

# fetch_model PYTHON NAME: puts it in $cache/models, for ranks that reach no network.
fetch_model() {
  HF_HUB_CACHE=$cache/models HF_HUB_DISABLE_PROGRESS_BARS=1 "$1" - "$2" <<'END'
import sys
from huggingface_hub import snapshot_download
snapshot_download(sys.argv[1], allow_patterns=["*.json", "*.txt", "*.safetensors"])
END
}
