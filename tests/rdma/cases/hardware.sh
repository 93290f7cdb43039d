# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154
# The verbs transport on devices and networks unlike the guest's.

# works_with QUIRKS
works_with() {
  settings=("${two_devices[@]}")
  like_hardware "$1"
  export CONVOKE_TRANSPORTS=verbs
  carried_by "rxe0 rxe1" 500 job 3 "$collectives" 1200007 allreduce alltoall send barrier
  job 2 "$rank" flood
  expect_warnings 0 rank0 rank1
  LD_PRELOAD=$build/tests/rdma/libhardware_verbs.so HARDWARE=$1 TEST_TRANSPORTS=verbs \
    TEST_RDMA_DEVICES=rxe0/rxe1 "$transport_suite"
}

test_hardware_without_inline_data() { works_with no_inline; }
test_hardware_without_shared_receive_queues() { works_with no_srq; }

test_hardware_with_slow_arp() {
  settings=("${two_devices[@]}")
  like_hardware slow_arp
  CONVOKE_TRANSPORTS=verbs job 2 "$rank" sum
  expect_figure "queue pairs that wrote" "== 2" rank0 rank1
}

test_hardware_with_a_slow_port() {
  like_hardware slow_rxe0
  CONVOKE_TRANSPORTS=verbs job 2 "$rank" sum
  expect_figure "writes on rxe1" "> 0" rank0 rank1
  ! grep "writes on rxe0" rank0 rank1 || fail "the slow port has a stripe"
}

test_hardware_whose_queue_breaks_without_a_completion() {
  settings=("${two_devices[0]}")
  like_hardware broken_cq
  settings+=("${two_devices[1]}")
  CONVOKE_TRANSPORTS=verbs job 2 "$rank" sum sum sum
  expect "the link from rxe0:1 on rank 0 to rank 1 has failed: CQ error.*peers: verbs" rank0
}

test_hardware_gets_two_paths_and_relaxed_ordering_and_pins_once() {
  settings=("${two_devices[@]}")
  like_hardware ""
  CONVOKE_TRANSPORTS=verbs job 2 "$long_calls" broadcast 1 1
  expect_figure "queue pairs that wrote" "== 2" rank0
  expect_figure "strictly ordered registrations" "== 0" rank0 rank1
  expect "hardware: registrations ([0-9]+)" rank0
  local after_two_calls=${BASH_REMATCH[1]}
  CONVOKE_TRANSPORTS=verbs job 2 "$long_calls" broadcast 1 8
  expect_figure registrations "== $after_two_calls" rank0
}

test_hardware_gets_the_administrators_settings() {
  add_switched_devices
  address_switched_devices
  ip -batch - <<<$'address add 203.0.113.3/24 dev left\naddress add 203.0.113.4/24 dev right'
  like_hardware partitions
  CONVOKE_RDMA_TRAFFIC_CLASS=106 CONVOKE_RDMA_SERVICE_LEVEL=3 CONVOKE_RDMA_PARTITION=0x0002 \
    CONVOKE_RDMA_GID_INDEX=2 CONVOKE_TRANSPORTS=verbs carried_by "left right" 100 job 2 "$rank" sum
  expect_figure "traffic class" "== 106" rank0 rank1
  expect_figure "service level" "== 3" rank0 rank1
  expect_figure "partition index" "== 2" rank0 rank1
  expect_figure "GID index" "== 2" rank0 rank1
}

test_hardware_in_different_partitions() {
  settings=("" CONVOKE_RDMA_PARTITION=0x8002)
  like_hardware partitions
  refused_with "partition 0x0002 and the peer's in 0x7fff; give both the same CONVOKE_RDMA_PARTITION"
}

test_hardware_lacks_the_partition_or_the_gid() {
  CONVOKE_RDMA_PARTITION=0x8003 "$convoke" info >report
  expect "CONVOKE_RDMA_PARTITION is 0x8003, but rxe0:1 belongs only to 0xffff" report
  CONVOKE_RDMA_GID_INDEX=9 "$convoke" info >report
  expect "CONVOKE_RDMA_GID_INDEX is 9, but rxe0:1 has no such GID" report
}

test_hardware_of_omni_path_is_left_to_libfabric() {
  cat >omni-path <<'SCRIPT'
mount -t tmpfs tmpfs /sys/class/infiniband
mkdir -p /sys/class/infiniband/rxe0/device
ln -s hfi1 /sys/class/infiniband/rxe0/device/driver
exec "$@"
SCRIPT
  use_libfabric 1
  settings=("${one_device[0]} unshare --mount sh omni-path")
  CONVOKE_TRANSPORTS=verbs,fabric job 2 "$rank" sum
  expect "peers: fabric" rank0 rank1
  CONVOKE_TRANSPORTS=verbs,tcp job 2 "$rank" sum
  expect "peers: verbs" rank0 rank1
}

test_hardware_on_two_sockets() {
  sed 's/"mlx5_0"/"rxe0"/; s/"mlx5_4"/"rxe1"/' "$build/tests/topology/machines/rails.xml" >host.xml
  HWLOC_XMLFILE=host.xml "$verbs_suite" '[two_sockets]'
}
