# shellcheck shell=bash disable=SC2154
# The environments in which the Python package is built and tested.

# Makes the release build lay the package out in build/release/python: target convoke_python.
configure_python_package() {
  local environment
  install_packages python3-dev python3-venv
  environment=$(python_environment package nanobind==3.1.0 numpy ml_dtypes) || return
  configure release -DCONVOKE_PYTHON="$environment/bin/python"
}
