# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154
# Failures in mid-job.

# A pair waits for half of this before it takes a flap for a failure.
impatient() { export CONVOKE_PEER_TIMEOUT=20s; }

test_verbs_names_a_killed_rank_and_shrinks() {
  settings=("${two_devices[@]}")
  CONVOKE_TRANSPORTS=verbs start 3 "$rank" until_failure shrink sum
  await running rank2
  kill -KILL "${pids[2]}"
  finish 0 0 137
  expect "PEER_LOST by rank 2: .*peers: verbs" rank0 rank1
}

test_verbs_abort() {
  settings=("${two_devices[@]}")
  CONVOKE_TRANSPORTS=verbs job 2 "$rank" abort
  expect "ABORTED by rank 1: " rank0 rank1
}

test_verbs_deadline() {
  settings=("${two_devices[@]}")
  CONVOKE_TRANSPORTS=verbs job 2 "$rank" deadline
  expect "TIMEOUT by rank 1: " rank0
}

test_verbs_names_the_rank_whose_link_went_down() {
  impatient
  add_switched_devices
  address_switched_devices
  settings=("${settings[0]}" "${settings[@]}")
  CONVOKE_TRANSPORTS=verbs start 3 "$rank" until_failure
  await running rank2
  ip link set right down
  finish
  expect "PEER_LOST by rank 2: " rank0 rank1 rank2
}

# Neither end can tell whose fault this is.
soak_verbs_names_a_link_that_drops_everything() {
  impatient
  settings=("${two_devices[@]}")
  CONVOKE_TRANSPORTS=verbs start 2 "$rank" until_failure
  await running rank1
  shape loss 100%
  finish
  expect "PEER_LOST by rank [01]: .* can no longer use verbs with rank [01]" rank0 rank1
}

# through_failure COMMAND...: two ranks go on checking their calls while the command strikes.
through_failure() {
  start 2 "$rank" through_failure
  await running rank1
  "$@"
  touch struck
  finish
}

test_verbs_goes_on_over_its_other_rail() {
  add_switched_devices
  address_switched_devices
  settings=("CONVOKE_RDMA_DEVICES=left,rxe0" "CONVOKE_RDMA_DEVICES=right,rxe1")
  CONVOKE_TRANSPORTS=verbs through_failure ip link set right down
  expect "peers: verbs" rank0 rank1
  cat rank0 rank1 >both
  expect "the link from (left|right):1 on rank [01] to rank [01] has failed" both
}

# The port comes back with another address.
flap() {
  ip link set right down
  ip address flush dev right
  sleep 8
  ip -batch - <<<$'address add 203.0.113.7/24 dev right\nlink set right up'
}

test_verbs_rides_out_a_flap() {
  add_switched_devices
  address_switched_devices
  CONVOKE_TRANSPORTS=verbs,tcp through_failure flap
  expect "peers: verbs" rank0 rank1
  cat rank0 rank1 >both
  expect "the link from (left|right):1 on rank [01] to rank [01] has failed" both
}

test_verbs_goes_on_over_tcp_when_its_port_goes_down() {
  impatient
  add_switched_devices
  address_switched_devices
  CONVOKE_TRANSPORTS=verbs,tcp through_failure ip link set right down
  expect "peers: tcp" rank0 rank1
}

soak_verbs_goes_on_over_tcp_when_its_link_drops_everything() {
  impatient
  settings=("${two_devices[@]}")
  CONVOKE_TRANSPORTS=verbs,tcp through_failure shape loss 100%
  expect "peers: tcp" rank0 rank1
}

test_verbs_fails_over_though_the_receiver_is_between_calls() {
  impatient
  settings=("${two_devices[@]}")
  CONVOKE_TRANSPORTS=verbs,tcp start 2 "$rank" idle_receiver
  await running rank0
  await running rank1
  shape delay 0ms
  tc qdisc replace dev rail1 root netem loss 100%
  touch struck
  await returned rank0
  touch go-on
  finish
  expect "peers: tcp" rank0 rank1
}
