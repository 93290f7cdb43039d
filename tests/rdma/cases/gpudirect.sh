# shellcheck shell=bash disable=SC2034,SC2154
# GPUDirect RDMA on the simulated driver, through the wrapper in tests/gpudirect/verbs.cpp.

gpudirect_bytes=300007

# gpudirect_job MEMORY SETTING...: a letter and a list of settings for each rank.
gpudirect_job() {
  local setting wrapper=$build/tests/gpudirect/libgpudirect_verbs.so
  settings=()
  for setting in "${@:2}"; do
    settings+=("LD_PRELOAD=$wrapper ${two_devices[${#settings[@]} % 2]} $setting")
  done
  CONVOKE_TRANSPORTS=verbs CONVOKE_LOG=info COLLECTIVES_MEMORY=$1 \
    job ${#1} "$collectives" $gpudirect_bytes allreduce send
}

# expect_carried WHAT BYTES FILE...: the wrapper must have seen that many.
expect_carried() {
  local file
  for file in "${@:3}"; do
    expect "gpudirect: $1 ([0-9]+)" "$file"
    ((BASH_REMATCH[1] >= $2)) || fail "$file has ${BASH_REMATCH[1]} bytes $1, not $2"
  done
}

# expect_direct ROUTE FILE...: the allreduce and the send each move all the bytes, at least once.
expect_direct() {
  expect 'by GPUDirect RDMA.*paths: direct' "${@:2}"
  expect_carried "sent by $1" $((2 * gpudirect_bytes)) "${@:2}"
}

test_gpudirect_by_dma_buf() {
  gpudirect_job dd "" ""
  expect_direct dma-buf rank0 rank1
  expect_carried 'written to a GPU' $((2 * gpudirect_bytes)) rank0 rank1
}

test_gpudirect_by_peermem_where_the_nic_or_the_gpu_has_no_dma_buf() {
  gpudirect_job dd GPUDIRECT_WITHOUT=dma_buf SIMULATED_CUDA_WITHOUT=dma_buf
  expect 'uses nvidia-peermem .* since rxe0 cannot import it: Operation not supported' rank0
  expect 'uses nvidia-peermem .* since the GPU or its driver has no dma-buf' rank1
  expect_direct peermem rank0 rank1
  expect_carried 'written to a GPU' $((2 * gpudirect_bytes)) rank0 rank1
}

test_gpudirect_beside_a_host_rank_and_one_that_must_stage() {
  gpudirect_job ddh "" GPUDIRECT_WITHOUT=dma_buf,peermem ""
  expect_direct dma-buf rank0
  expect 'through pinned host memory, since rxe1 can reach the GPU.s memory neither as a dma-buf' rank1
  expect 'Operation not supported\) nor through the nvidia-peermem module \(Bad address\)' rank1
  expect 'paths: staged' rank1
  ! grep 'gpudirect: sent' rank1 rank2 || fail "a rank without GPUDirect sent device memory"
  expect_carried 'written to a GPU' $gpudirect_bytes rank2
}
