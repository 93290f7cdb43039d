# shellcheck shell=bash disable=SC2154
# The cross build that tests/arm runs. On an Arm machine, the ordinary tests are that.

# The foreign packages have package lists of their own, so the system's architectures stay as they are.
unpack_arm_packages() {
  local state=$ARM_ROOT/apt
  ! is_unpacked "$ARM_ROOT" "$@" || return 0
  mkdir -p "$state/lists/partial"
  cat >"$state/config" <<END
APT::Architecture "arm64"; APT::Architectures { "arm64"; };
Dir::State::Lists "$state/lists"; Dir::State::status "/dev/null"; Dir::Cache "$state";
END
  APT_CONFIG=$state/config apt-get update -qq >&2
  APT_CONFIG=$state/config unpack_packages "$ARM_ROOT" "$@"
}

if $all && [[ $(uname -m) == x86_64 ]]; then
  install_packages g++-aarch64-linux-gnu qemu-user
  export ARM_ROOT=$cache/arm64
  unpack_arm_packages libhwloc15 libhwloc-dev libudev1 libssl3 libssl-dev
  say "Building (arm)"
  configure arm
  # It builds while the other needs are downloaded.
  cmake --build build/arm --target test_reduce collectives digest &
  background_jobs+=($!)
fi
