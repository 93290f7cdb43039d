#!/usr/bin/env bash
# ./dev gpu-bundle
#
# Makes build/gpu-bundle.tar.gz, which proves the GPU path on a machine that has a GPU and no network.
source "$(dirname "$0")/common.sh"

# shellcheck disable=SC2034  # the files in needs/ read it
all=true
install_packages "${build_packages[@]}" "${test_packages[@]}"
for needs in scripts/needs/{gpu,nccl}.sh; do
  # shellcheck source=/dev/null
  source "$needs"
done

say "Building"
configure release -DBUILD_TESTING=ON
known=$(ninja -C build/release -t targets all)
grep -q '^test_gpu:' <<<"$known" || die "the bundle needs a build with CUDA"
targets=(convoke convoke_tool collectives test_gpu gpu_latency gpu_loading gpu_targets)
if grep -q '^nccl_program:' <<<"$known"; then targets+=(nccl_program); fi
cmake --build build/release --target "${targets[@]}" >&2

tests/gpu/bundle/pack build/release build/gpu-bundle.tar.gz
say "On the other machine: tar xf gpu-bundle.tar.gz && gpu-bundle/run"
