# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154
# The shared transport suite on libfabric's verbs provider.

soak_fabric_1_transport_suite() {
  use_libfabric 1
  TEST_RDMA_DEVICES=rxe0/rxe1 carried_by "rxe0 rxe1" 200 "$transport_suite"
}

test_fabric_2_transport_suite() {
  use_libfabric 2
  TEST_RDMA_DEVICES=rxe0 carried_by rxe0 2000 "$transport_suite"
}
