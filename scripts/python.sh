# shellcheck shell=bash disable=SC2154
# The environments in which the Python package is built and tested.

# Makes the release build lay the package out in build/release/python: target convoke_python.
configure_python_package() {
  local environment
  install_packages python3-dev python3-venv
  environment=$(python_environment package nanobind==3.1.0 numpy ml_dtypes) || return
  configure release -DCONVOKE_PYTHON="$environment/bin/python"
}

# Prints the path of a Python that has PyTorch. conda-forge's needs none of NVIDIA's libraries,
# which make PyPI's 5 GB.
torch_python() {
  local folder=$cache/torch
  if ! command -v micromamba >/dev/null; then
    install_packages python3-venv
    folder=$(python_environment torch torch==2.16.0 numpy expecttest) || return
    [[ -e $cache/torch ]] || ln -s "$folder" "$cache/torch"
  elif ! "$folder/bin/python" -c 'import expecttest' 2>/dev/null; then
    say "Installing PyTorch into $folder"
    if [[ ! -x $folder/bin/torchrun ]]; then
      micromamba create -q -y -p "$folder" -c conda-forge pytorch-cpu=2.13 pip \
        'libblas=*=*openblas' >&2 || return
    fi
    # PyTorch's own tests need it.
    "$folder/bin/python" -m pip install --quiet --root-user-action=ignore expecttest >&2 || return
  fi
  echo "$folder/bin/python"
}
