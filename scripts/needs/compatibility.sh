# shellcheck shell=bash
install_packages abigail-tools
