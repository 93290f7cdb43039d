# shellcheck shell=bash disable=SC2154

test_verbs_in_info() {
  CONVOKE_RDMA_DEVICES=rxe0,mlx5_9 "$convoke" info >report
  expect "rxe0:1.*RoCE v2 over IPv4.*::ffff:198.51.100.1" report
  expect "rxe1.*CONVOKE_RDMA_DEVICES leaves it out" report
  expect "names mlx5_9, but this host has only rxe0:1, rxe1" report
}

test_verbs_devices_by_prefix_and_exclusion() {
  CONVOKE_RDMA_DEVICES=^mlx5_9,rxe1 "$convoke" info >report
  expect "rxe0:1.*RoCE v2 over IPv4" report
  expect "rxe1.*CONVOKE_RDMA_DEVICES leaves it out" report
  CONVOKE_RDMA_DEVICES=rxe "$convoke" info >report
  expect "rxe0:1.*RoCE v2 over IPv4.*rxe1:1.*RoCE v2 over IPv4" report
}
