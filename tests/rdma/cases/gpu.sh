# shellcheck shell=bash disable=SC2034,SC2154
# GPU memory, on the simulated driver. Soft-RoCE cannot register it, so it is staged.

test_gpu_memory_is_staged_over_verbs() {
  settings=("${two_devices[@]}")
  export LD_LIBRARY_PATH=$build/tests/gpu/driver CONVOKE_TRANSPORTS=verbs CONVOKE_LOG=info
  COLLECTIVES_MEMORY=d carried_by "rxe0 rxe1" 500 job 2 "$collectives" 1100003 allreduce send
  expect 'paths: staged' rank0 rank1
  expect 'through pinned host memory, since [^'$'\n'']*dma-buf' rank0 rank1
  COLLECTIVES_MEMORY=dh job 2 "$collectives" quick
  expect 'paths: staged' rank0
}
