# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154
# Failures in mid-job.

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
test_verbs_names_a_link_that_drops_everything() {
  settings=("${two_devices[@]}")
  CONVOKE_TRANSPORTS=verbs start 2 "$rank" until_failure
  await running rank1
  shape loss 100%
  finish
  expect "PEER_LOST by rank [01]: .* is alive, but its connection to rank [01]" rank0 rank1
}
