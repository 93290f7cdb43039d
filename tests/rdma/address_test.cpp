// The choice of GIDs and rails, on networks that the guest does not have.
#include "transports/verbs/address.hpp"

#include <arpa/inet.h>

#include "base/error.hpp"
#include "support/catch.hpp"

namespace convoke::verbs {
namespace {

Gid gid(const std::string& address) {
  Gid bytes;
  REQUIRE(inet_pton(AF_INET6, address.c_str(), bytes.data()) == 1);
  return bytes;
}

Endpoint roce(const std::string& ipv4) {
  return {{Network::roce_v2_ipv4, gid("::ffff:" + ipv4), 96 + 24, 0, 3, true}};
}

Endpoint infiniband(uint16_t lid) { return {{Network::infiniband, gid("fe80::1"), 64, lid, 5}}; }

using Endpoints = std::vector<Endpoint>;
using Matches = std::vector<Match>;

TEST_CASE("a RoCE GID is usable if it is routable") {
  CHECK(roce_network(gid("::ffff:10.0.0.1"), true) == Network::roce_v2_ipv4);
  CHECK(roce_network(gid("fd00::1"), true) == Network::roce_v2_ipv6);
  CHECK(roce_network(gid("::ffff:10.0.0.1"), false) == Network::roce_v1);
  for (const char* address : {"::", "fe80::1", "::ffff:169.254.3.4"}) {
    CHECK_FALSE(is_routable(gid(address)));
  }
  CHECK((is_routable(gid("::ffff:10.0.0.1")) && is_routable(gid("fd00::1"))));
}

TEST_CASE("ports on one subnet are matched first, whatever their order") {
  const Endpoints leader = {roce("10.0.9.1"), roce("10.0.1.1"), roce("10.0.2.1")};
  const Endpoints follower = {roce("10.0.2.2"), roce("10.0.1.2"), roce("10.0.8.2")};
  CHECK(match_ports(leader, follower) == Matches{{1, 1}, {2, 0}, {0, 2}});
}

TEST_CASE("the nearest ports of one fabric are matched, up to the limit") {
  const Endpoints eight(kMostPorts, infiniband(1));
  CHECK(match_ports(eight, eight) == Matches{{0, 0}, {1, 1}, {2, 2}, {3, 3}});
}

TEST_CASE("planes that look alike are not crossed, whichever is nearer to each end") {
  Endpoints planes = {infiniband(1), infiniband(2)};
  planes[1].port.ordinal = 1;
  CHECK(match_ports(planes, Endpoints{planes[1], planes[0]}) == Matches{{0, 1}, {1, 0}});
}

TEST_CASE("rails share the paths evenly, and a slow one is only a spare") {
  Endpoints rails = {roce("10.0.1.1"), roce("10.0.2.1"), roce("10.0.3.1")};
  for (Endpoint& rail : rails) {
    rail.port.megabits = 100'000;
    rail.queue_pairs.resize(2);
  }
  const std::span all(rails);
  CHECK(match_ports(all.first(1), all) == Matches{{0, 0, 0}, {0, 0, 1}});
  CHECK(match_ports(all, all) == Matches{{0, 0, 0}, {1, 1, 0}, {2, 2, 0}});
  rails[0].port.megabits = 25'000;
  CHECK(match_ports(all, all) == Matches{{1, 1, 0}, {2, 2, 0}, {1, 1, 1}, {2, 2, 1}});
  CHECK(match_ports(all.first(2), all) == Matches{{1, 1, 0}, {1, 1, 1}, {0, 0, 0}});
}

TEST_CASE("InfiniBand is never matched with RoCE") {
  const Endpoints both = {infiniband(1), roce("10.0.1.1")};
  CHECK(match_ports(both, Endpoints{roce("10.0.1.2")}) == Matches{{1, 0}});
  CHECK(match_ports(Endpoints{infiniband(1)}, Endpoints{roce("10.0.1.2")}).empty());
}

TEST_CASE("an address survives the wire, and a damaged one is refused") {
  Address address{4096, {infiniband(7), roce("10.0.1.1")}};
  const std::string bytes = address.encode();
  CHECK(Address::decode(bytes).encode() == bytes);
  CHECK(Address::decode(bytes).endpoints[0].port.lid == 7);
  for (size_t size = 0; size < bytes.size(); ++size) {
    CHECK_THROWS_AS(Address::decode(bytes.substr(0, size)), Error);
  }
  Address crowded = address;
  crowded.endpoints[0].queue_pairs.resize(GENERATE(size_t{0}, kMostPathsOnRail + 1));
  CHECK_THROWS_AS(Address::decode(crowded.encode()), Error);
  address.endpoints[1].port.subnet_bits = 129;
  CHECK_THROWS_AS(Address::decode(address.encode()), Error);
  CHECK_THROWS_AS(Address::decode(Address{}.encode()), Error);
}

}  // namespace
}  // namespace convoke::verbs
