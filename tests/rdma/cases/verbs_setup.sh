# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154
# Bad set-ups, always on rank 1.

# Root may pin any amount unless it gives up the right to.
with_memlock() { echo "prlimit --memlock=$1 setpriv --bounding-set=-ipc_lock"; }

# refused_with REGEX: it is one warning where TCP is allowed, and an error where it is not.
refused_with() {
  CONVOKE_TRANSPORTS=verbs,tcp job 2 "$rank" sum
  expect "peers: tcp" rank0 rank1
  expect "$1" rank1
  expect_warnings 1 rank1

  CONVOKE_TRANSPORTS=verbs start 2 "$rank" sum
  await "error.*$1" rank1
  # Where rank 1 never joined, rank 0 would wait for it until the deadline.
  kill "${pids[0]}" || true
  wait "${pids[0]}" || true
  unset 'pids[0]'
  finish 0 1
}

test_verbs_with_too_low_a_memlock_limit() {
  settings=("" "$(with_memlock 65536)")
  refused_with "memlock limit of 64 KiB is too low; raise it with .ulimit -l unlimited"
}

test_verbs_copies_what_memlock_does_not_let_it_pin() {
  # The transport's own buffers take 2.25 MiB of this.
  settings=("" "${one_device[0]} $(with_memlock 2610000)")
  CONVOKE_TRANSPORTS=verbs job 2 "$rank" sum sum
  expect "copied instead: the memlock limit" rank1
  expect_warnings 1 rank1
}

test_verbs_with_a_port_that_is_down() {
  add_switched_devices
  ip link set right down
  settings[0]=${one_device[0]}
  refused_with "right:1 is down; check its cable"
}

test_verbs_without_a_gid() {
  add_switched_devices
  settings[0]=${one_device[0]}
  refused_with "right:1 has no routable GID; give its interface an IP address"
}

test_verbs_with_an_unknown_device() {
  settings=("" CONVOKE_RDMA_DEVICES=mlx5_9)
  refused_with "CONVOKE_RDMA_DEVICES names mlx5_9, but this host has only rxe0, rxe1"
}

test_verbs_without_its_library() {
  : >libibverbs.so.1
  settings=("" "LD_LIBRARY_PATH=$PWD")
  refused_with "needs libibverbs.so.1, which cannot be loaded"
}

test_verbs_falls_back_where_packets_do_not_get_through() {
  settings=("${two_devices[@]}")
  shape loss 100%
  CONVOKE_TRANSPORTS=verbs,tcp job 2 "$rank" sum
  expect "cannot use verbs with rank .*; check .*Falling back to tcp.*peers: tcp" rank0 rank1
  expect_warnings 1 rank0 rank1
}

test_verbs_keeps_off_a_management_interface() {
  echo '{"version": 1, "management_interfaces": ["rail1"]}' >cluster.json
  export CONVOKE_TOPOLOGY=cluster.json
  settings=("${two_devices[@]}")
  refused_with "rxe1:1 is on one of the cluster file's management_interfaces"
}
