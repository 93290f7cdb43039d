# shellcheck shell=bash disable=SC2154
# The emulated guest with Soft-RoCE. Its first boot downloads Debian's kernel.
if $all; then
  install_packages qemu-system-x86 busybox-static cpio kmod iproute2 ibverbs-providers perftest
fi
