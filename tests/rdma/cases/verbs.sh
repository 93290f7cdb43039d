# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154
# The verbs transport at work.

test_verbs_transport_suite_on_one_device() {
  TEST_TRANSPORTS=verbs TEST_RDMA_DEVICES=rxe0 carried_by rxe0 2000 "$transport_suite"
}

test_verbs_transport_suite_across_devices() {
  TEST_TRANSPORTS=verbs TEST_RDMA_DEVICES=rxe0/rxe1 carried_by "rxe0 rxe1" 200 "$transport_suite"
}

test_verbs_work_and_memory() { "$verbs_suite" '[guest]'; }

test_verbs_collectives_on_one_device() {
  settings=("${one_device[@]}")
  CONVOKE_TRANSPORTS=verbs carried_by rxe0 1000 job 2 "$collectives" quick
}

test_verbs_collectives_across_devices() {
  settings=("${two_devices[@]}")
  CONVOKE_TRANSPORTS=verbs carried_by "rxe0 rxe1" 500 job 3 "$collectives" quick
  [[ -z $SOAK ]] || CONVOKE_TRANSPORTS=verbs job 4 "$collectives"
}

test_verbs_large_collectives_on_two_rails() {
  CONVOKE_TRANSPORTS=verbs carried_by "rxe0 rxe1" 500 \
    job 3 "$collectives" 1700003 allreduce allgather broadcast alltoallv send
}

test_verbs_is_preferred_to_tcp() {
  CONVOKE_TRANSPORTS=tcp,verbs carried_by rxe0 100 job 2 "$rank" sum
  expect "peers: verbs" rank0 rank1
  expect_warnings 0 rank0 rank1
}

test_verbs_takes_the_smaller_mtu() {
  add_switched_devices
  address_switched_devices
  ip link set right mtu 1500
  CONVOKE_TRANSPORTS=verbs carried_by "left right" 400 job 2 "$rank" sum
}

test_verbs_leaves_out_a_rail_that_does_not_answer() {
  add_switched_devices
  address_switched_devices
  ip link set right-port nomaster
  settings=("CONVOKE_RDMA_DEVICES=left,rxe0" "CONVOKE_RDMA_DEVICES=right,rxe1")
  CONVOKE_TRANSPORTS=verbs carried_by "rxe0 rxe1" 100 job 2 "$rank" sum
}

test_verbs_with_packet_loss() {
  settings=("${two_devices[@]}")
  shape loss 1%
  local before=$(($(counter rxe0 completer_retry_err) + $(counter rxe1 completer_retry_err)))
  CONVOKE_TRANSPORTS=verbs job 2 "$collectives" 1200007 allreduce alltoall send barrier
  (($(counter rxe0 completer_retry_err) + $(counter rxe1 completer_retry_err) > before)) ||
    fail "no packet was sent again"
}

test_verbs_with_awkward_programs() {
  settings=("${two_devices[@]}")
  CONVOKE_TRANSPORTS=verbs job 2 "$rank" fork remap unpinnable flood exit_at_once
  expect_warnings 0 rank0 rank1
}
