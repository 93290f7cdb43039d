#!/usr/bin/env bash
# soak_debian.sh FOLDER SCRIPT: as root, runs the script in a new minimal Debian, whose /work is a
# copy of the folder. The release, the mirror and the way to reach it are this machine's.
#
# Every mount is made in a private namespace, so none is ever in sight of the rm that cleans up.
source "$(dirname "$0")/common.sh"

folder=$1 script=$2

isolated() { unshare --mount --pid --fork --kill-child "$@"; }

# Unpacks a base system into $root. It is kept, since debootstrap is slow.
make_root() {
  local mirror release base proxy=${http_proxy:-}
  # shellcheck disable=SC2016 # these are apt's fields
  read -r mirror release < <(apt-get indextargets --format '$(REPO_URI) $(CODENAME)' \
    'Label: Debian' 'Created-By: Packages' | grep -v -e '-[a-z]*$') ||
    die "apt knows no Debian mirror here (is this Debian, and has apt-get update run?)"
  base=$cache/debian-$release.tar
  if [[ -e $base ]]; then
    tar -xf "$base" -C "$root"
    return
  fi
  say "Making a minimal Debian $release"
  eval "$(apt-config shell proxy Acquire::http::Proxy)"
  http_proxy=$proxy isolated debootstrap --variant=minbase "$release" "$root" "$mirror" >/dev/null
  mkdir -p "$cache"
  tar -cf "$base.partial" -C "$root" --exclude='./var/cache/apt/archives/*.deb' .
  mv "$base.partial" "$base"
}

configure_root() {
  local path
  for path in /etc/{hosts,resolv.conf,ssl/certs/ca-certificates.crt} \
    /usr/local/share/ca-certificates; do
    if [[ -e $path ]]; then cp -rL --parents --remove-destination "$path" "$root"; fi
  done
  apt-config dump Acquire::http Acquire::https >"$root/etc/apt/apt.conf.d/90host"
  # Packages start no services.
  printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
  chmod 755 "$root" "$root/usr/sbin/policy-rc.d"
  cp -r "$folder" "$root/work"
}

# enter ROOT SCRIPT. Under chroot, the kernel would refuse the user namespaces that tests make.
enter() {
  mount --bind "$1" "$1"
  cd "$1"
  mount -t proc proc proc
  mount --rbind /dev dev
  mount --rbind /sys sys
  if [[ -n ${SOAK_CCACHE:-} ]]; then
    mkdir -p root/.cache/ccache
    mount --bind "$SOAK_CCACHE" root/.cache/ccache
  fi
  pivot_root . mnt
  hash -r
  umount --lazy /mnt
  cd /work
  env -i HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive \
    WERROR="${WERROR:-0}" http_proxy="${http_proxy:-}" https_proxy="${https_proxy:-}" \
    bash -euo pipefail -c "apt-get update -qq; $2"
}

root=$(mktemp -d -p /var/tmp)
trap 'rm -rf --one-file-system "$root"' EXIT
make_root
configure_root
isolated bash -euc "$(declare -f enter); enter \"\$@\"" enter "$root" "$script"
