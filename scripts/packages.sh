# shellcheck shell=bash disable=SC2034
# The Debian packages that each command needs, and their installation.

build_packages=(g++ make cmake ninja-build ccache pkg-config libasio-dev libhwy-dev libfmt-dev
  libssl-dev libcli11-dev nlohmann-json3-dev libhwloc-dev libibverbs-dev libfabric-dev)
test_packages=(catch2 redis-server iproute2 nftables python3 libseccomp-dev binutils
  util-linux uidmap)
# Clang builds instrumented code in two thirds of the time that g++ takes.
sanitizer_packages=(clang libclang-rt-dev)
lint_packages=(git clang-format clang-tidy shellcheck python3 python3-venv)
compare_packages=(git python3 util-linux libgloo-dev)

as_root() {
  if [[ $EUID -eq 0 ]]; then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "there is no sudo here, so run this as root: $*"
  fi
}

is_installed() {
  dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "There is no apt here. If a step fails, install your system's equivalents of: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  [[ ${#missing[@]} -gt 0 ]] || return 0

  say "Installing ${missing[*]}"
  as_root apt-get update -qq >&2 || say "Going on with the package lists that are here"
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# is_unpacked FOLDER PACKAGE...
is_unpacked() { [[ $(cat "$1/unpacked" 2>/dev/null) == "${*:2}" ]]; }

# unpack_packages FOLDER PACKAGE...: puts their files there, without installing them.
unpack_packages() {
  local folder=$1 archive
  ! is_unpacked "$@" || return 0
  say "Unpacking ${*:2} into $folder"
  mkdir -p "$folder"
  (cd "$folder" && apt-get download -qq "${@:2}") >&2
  for archive in "$folder"/*.deb; do dpkg-deb --extract "$archive" "$folder"; done
  rm "$folder"/*.deb
  echo "${*:2}" >"$folder/unpacked"
}
