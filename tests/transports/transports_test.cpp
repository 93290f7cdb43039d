#include "transports/transports.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "support/catch.hpp"

namespace convoke::test {
namespace {

TEST_CASE("a set has RDMA if it has a transport that is negotiated") {
  for (size_t index = 0; index < 32; ++index) {
    const auto transport = static_cast<convoke_transport>(index);
    CAPTURE(index);
    CHECK(std::ranges::count(kRdmaTransports, transport) ==
          (TransportSet::only(transport).has_rdma() ? 1 : 0));
  }
}

TEST_CASE("no transport is taken for another kind") {
  CHECK(&rdma_kind(CONVOKE_TRANSPORT_VERBS) == &kVerbs);
  CHECK(&rdma_kind(CONVOKE_TRANSPORT_FABRIC) == &kFabric);
  CHECK_THROWS_AS(rdma_kind(CONVOKE_TRANSPORT_TCP), Error);
}

}  // namespace
}  // namespace convoke::test
