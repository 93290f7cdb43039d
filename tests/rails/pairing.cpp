#include "base/text.hpp"
#include "network/interfaces.hpp"
#include "network/path_source.hpp"
#include "network/rails.hpp"
#include "support/catch.hpp"

namespace convoke::network {
namespace {

using Strings = std::vector<std::string>;
using Host = std::vector<std::pair<std::string, std::string>>;  // interfaces with addresses

IpAddress ip(const std::string& literal) { return IpAddress::parse(literal).value(); }

HostAddresses addresses_of(const Host& host) {
  HostAddresses result;
  std::vector<InterfaceAddress> interfaces;
  for (const auto& [name, literal] : host) {
    const IpAddress address = result.addresses.emplace_back(ip(literal));
    interfaces.push_back({name, address, ip(address.is_v4() ? "255.255.255.0" : "ffff:ffff::")});
  }
  mark_management(interfaces, Strings{"mgmt*"});
  result.nics = nics_of(result.addresses, interfaces);
  return *PeerDecoder()
              .decode(encode_peer({.host = std::make_shared<HostAddresses>(result)}), 0)
              .host;
}

// Also checks that the other end sees the same rails.
Strings rails_between(const Host& lower, const Host& higher) {
  std::vector<RailEnds> mirrored;
  Strings names;
  for (const auto& [own, peer] : pair_interfaces(addresses_of(lower), addresses_of(higher), true)) {
    mirrored.push_back({peer, own});
    names.push_back(own.to_string() + " " + peer.to_string());
  }
  CHECK(pair_interfaces(addresses_of(higher), addresses_of(lower), false) == mirrored);
  return names;
}

TEST_CASE("interfaces pair up by subnet, whatever their order") {
  CHECK(rails_between({{"eth0", "10.1.0.1"}, {"eth1", "10.2.0.1"}},
                      {{"eth0", "10.2.0.2"}, {"eth1", "10.1.0.2"}}) ==
        Strings{"10.1.0.1 10.1.0.2", "10.2.0.1 10.2.0.2"});
}

TEST_CASE("all the addresses of an interface are one rail") {
  CHECK(rails_between({{"eth0", "10.1.0.1"}, {"eth0:1", "10.2.0.1"}, {"eth0", "fd00::1"}},
                      {{"eth0", "10.1.0.2"}, {"eth0", "10.2.0.2"}, {"eth0", "fd00::2"}})
            .size() == 1);
}

TEST_CASE("loopback, management and addresses that both hosts hold make no rail") {
  const Host host = {{"lo", "127.0.0.1"}, {"docker0", "172.17.0.1"}, {"mgmt0", "10.1.0.1"}};
  CHECK(rails_between(host, {{"docker0", "172.17.0.1"}, {"eth0", "10.1.0.2"}}).empty());
  const Host twin = {{"eth0", "10.1.0.1"}, {"eth1", "10.2.0.1"}};
  CHECK(rails_between(twin, twin).empty());
}

TEST_CASE("on one subnet, an interface is shared only when the other host has more") {
  const Host two = {{"eth0", "10.1.0.1"}, {"eth1", "10.1.0.2"}};
  CHECK(rails_between(two, {{"eth0", "10.1.0.3"}, {"eth1", "10.1.0.4"}}) ==
        Strings{"10.1.0.1 10.1.0.3", "10.1.0.2 10.1.0.4"});
  CHECK(rails_between(two, {{"eth0", "10.1.0.3"}}) ==
        Strings{"10.1.0.1 10.1.0.3", "10.1.0.2 10.1.0.3"});
}

TEST_CASE("interfaces that share no subnet pair up in order, up to the limit") {
  Host a;
  Host b;
  for (int i = 0; i < 20; ++i) {
    a.emplace_back(text("eth{}", i), text("10.{}.1.1", i));
    b.emplace_back(text("eth{}", i), text("10.{}.2.1", i));
  }
  const Strings rails = rails_between(a, b);
  CHECK(rails.size() == kMostRails - 1);
  CHECK(rails[11] == "10.11.1.1 10.11.2.1");
}

TEST_CASE("a connection covers the rail of its interfaces, by any address") {
  const HostAddresses own =
      addresses_of({{"eth0", "10.1.0.1"}, {"eth0", "fd00::1"}, {"eth1", "10.2.0.1"}});
  const HostAddresses peer =
      addresses_of({{"eth0", "10.1.0.2"}, {"eth0", "fd00::2"}, {"eth1", "10.2.0.2"}});
  const std::vector<RailEnds> rails = pair_interfaces(own, peer, true);
  REQUIRE(rails.size() == 2);
  for (const RailEnds& connection :
       {RailEnds{ip("fd00::1"), ip("fd00::2")}, RailEnds{ip("10.1.0.1"), ip("192.0.2.1")}}) {
    CHECK(share_interfaces(connection, rails[0], own, peer));
    CHECK_FALSE(share_interfaces(connection, rails[1], own, peer));
  }
}

}  // namespace
}  // namespace convoke::network
