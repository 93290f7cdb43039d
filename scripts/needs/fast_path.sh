# shellcheck shell=bash
install_packages valgrind
