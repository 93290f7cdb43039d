# shellcheck shell=bash disable=SC2034,SC2154
# GPUDirect RDMA on the simulated driver, through the wrapper in tests/gpudirect/verbs.cpp.

gpudirect_bytes=300007

# wrap_ranks SETTINGS...: a list for each rank.
wrap_ranks() {
  local setting wrapper=$build/tests/gpudirect/libgpudirect_verbs.so
  export CONVOKE_TRANSPORTS=verbs CONVOKE_LOG=info
  settings=()
  for setting in "$@"; do
    settings+=("LD_PRELOAD=$wrapper ${two_devices[${#settings[@]} % 2]} $setting")
  done
}

# gpudirect_job MEMORY: a letter for each rank.
gpudirect_job() {
  CONVOKE_ALGORITHM=two_shot COLLECTIVES_MEMORY=$1 \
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

# More than the allreduce or the send moves alone.
gpudirect_both_calls=$((gpudirect_bytes * 3 / 2))

# expect_direct ROUTE FILE
expect_direct() {
  expect 'by GPUDirect RDMA.*paths: direct' "$2"
  expect_carried "sent by $1" $gpudirect_both_calls "$2"
}

test_gpudirect_by_dma_buf_or_else_peermem() {
  wrap_ranks "" GPUDIRECT_WITHOUT=dma_buf
  gpudirect_job dd
  expect_direct dma-buf rank0
  expect_direct peermem rank1
  expect 'uses nvidia-peermem .* since rxe1 cannot import it: Operation not supported' rank1
  expect_carried 'written to a GPU' $gpudirect_both_calls rank0 rank1
}

test_gpudirect_beside_a_host_rank_and_one_that_must_stage() {
  wrap_ranks SIMULATED_CUDA_WITHOUT=dma_buf GPUDIRECT_WITHOUT=dma_buf,peermem ""
  gpudirect_job ddh
  expect_direct peermem rank0
  expect 'uses nvidia-peermem .* since the GPU or its driver has no dma-buf' rank0
  expect 'through pinned host memory, since rxe1 can reach .* neither as a dma-buf' rank1
  expect 'Operation not supported\) nor through the nvidia-peermem module \(Bad address\)' rank1
  expect 'paths: staged' rank1
  ! grep 'gpudirect: sent' rank1 rank2 || fail "a rank without GPUDirect sent device memory"
  # Two of the allreduce's three blocks go to rank 0.
  expect_carried 'written to a GPU' $((gpudirect_bytes / 2)) rank1 rank2
}

test_gpudirect_after_a_message_to_the_host() {
  wrap_ranks "" ""
  job 2 "$build/tests/gpudirect/gpudirect_host_then_gpu"
  expect_carried 'written to a GPU' 200000 rank1
}
