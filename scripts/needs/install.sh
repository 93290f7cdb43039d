# shellcheck shell=bash disable=SC2154
# The Debian package's tools, and Rust for the job of four languages.
if $all; then
  install_packages dpkg-dev file
  rustc --version >/dev/null 2>&1 || install_packages rustc
fi
