# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154
# The fabric transport on libfabric's verbs provider, and all four transports together.

# use_libfabric 1|2: Debian's or conda-forge's.
use_libfabric() {
  export CONVOKE_TRANSPORTS=fabric TEST_TRANSPORTS=fabric
  export FI_PROVIDER='verbs;ofi_rxm' FI_UNIVERSE_SIZE=16
  # The default queues pin and fill tens of megabytes for each connection.
  export FI_OFI_RXM_MSG_RX_SIZE=32 FI_OFI_RXM_MSG_TX_SIZE=32
  (($1 == 1)) || export LD_LIBRARY_PATH=$cache/libfabric/lib
  (($1 == 1)) || [[ -e $LD_LIBRARY_PATH/libfabric.so.1 ]] || fail "libfabric 2 is not installed"
}

test_fabric_1_collectives() {
  use_libfabric 1
  settings=("${one_device[@]}")
  carried_by rxe0 1000 job 2 "$collectives" quick
}

test_fabric_2_collectives() {
  use_libfabric 2
  settings=("${two_devices[@]}")
  carried_by "rxe0 rxe1" 500 job 2 "$collectives" quick
}

test_fabric_with_awkward_programs() {
  use_libfabric 1
  settings=("${two_devices[@]}")
  job 2 "$rank" fork remap unpinnable flood exit_at_once
}

soak_fabric_with_packet_loss() {
  use_libfabric 1
  settings=("${two_devices[@]}")
  shape loss 1%
  carried_by "rxe0 rxe1" 300 job 2 "$rank" sum sum
}

test_fabric_names_a_killed_rank() {
  use_libfabric 1
  settings=("${two_devices[@]}")
  start 2 "$rank" until_failure
  await running rank1
  kill -KILL "${pids[1]}"
  finish 0 137
  expect "PEER_LOST by rank 1: " rank0
}

test_fabric_names_a_rank_that_is_killed_in_mid_message() {
  use_libfabric 1
  settings=("${two_devices[@]}")
  shape rate 1mbit
  start 2 "$rank" messages_until_failure
  await running rank0
  sleep 0.4
  kill -KILL "${pids[1]}"
  finish 0 137
  expect "PEER_LOST by rank 1: " rank0
}

test_mixed_transports_give_the_bits_of_tcp_alone() {
  CONVOKE_TRANSPORTS=tcp job 4 "$rank" exact
  expect "bits: [0-9a-f]{16}" rank0
  local bits=${BASH_REMATCH[0]}

  use_libfabric 1
  settings=("CONVOKE_TRANSPORTS=shm,verbs,fabric" "CONVOKE_TRANSPORTS=shm,verbs,tcp"
    "CONVOKE_TRANSPORTS=verbs,tcp" "CONVOKE_TRANSPORTS=fabric,tcp")
  carried_by rxe0 200 job 4 "$rank" exact
  expect "$bits" rank0 rank1 rank2 rank3
  expect "peers: shm verbs fabric" rank0
  expect "peers: fabric tcp tcp" rank3
}
