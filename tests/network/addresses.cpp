// Addresses, interfaces, ports and the order of routes. No address here is ever dialled.
#include "base/wire.hpp"
#include "network/interfaces.hpp"
#include "os/local_socket.hpp"
#include "rig.hpp"
#include "support/catch.hpp"

namespace convoke::network {
namespace {

using Strings = std::vector<std::string>;

TEST_CASE("a host's speed is that of its NICs together, and unknown if one of them may be faster") {
  using Nics = std::vector<os::NicState>;
  const os::NicState real{.bits_per_second = 25};
  CHECK(combined_speed(Nics{real, real, {.down = true, .is_virtual = true}}) == 50);
  CHECK(combined_speed(Nics{real, {.bits_per_second = 10, .is_virtual = true}}) == 0);
  CHECK(combined_speed(Nics{real, {}}) == 0);
}

std::vector<InterfaceAddress> typical_host() {
  return {{"lo", ip("127.0.0.1"), ip("255.0.0.0")},
          {"eth0", ip("192.0.2.1"), ip("255.255.255.0")},
          {"eth1", ip("2001:db8::1"), ip("ffff:ffff:ffff:ffff::")},
          {"docker0", ip("172.17.0.1"), ip("255.255.0.0")}};
}

Strings selected_by(const Strings& patterns) {
  Strings literals;
  for (const IpAddress& address : select_addresses(typical_host(), patterns)) {
    literals.push_back(address.to_string());
  }
  return literals;
}

PeerAddresses typical_peer() {
  return {.member = {"node-b", 4121, TransportSet::all(), {"host", std::string("a\0b", 3)}},
          .local_name = "convoke-test-" + to_hex(random_bytes(8)),
          .port = 9,
          .host = std::make_shared<HostAddresses>(
              HostAddresses{.addresses = {ip("172.17.0.1"), ip("127.0.0.1"), ip("203.0.113.2"),
                                          ip("198.51.100.2"), ip("2001:db8::2")},
                            .toward_store = ip("198.51.100.2"),
                            .advertised = {{"gateway.example", 80}}})};
}

AddressBook book_of(const std::vector<PeerAddresses>& peers) {
  AddressBook book(typical_host());
  book.add(0, peers);
  return book;
}

Strings routes_to(const AddressBook& book, MemberId member) {
  Strings routes;
  for (const Route& route : book.tcp_routes(member)) routes.push_back(describe(route));
  return routes;
}

IpAddress bound_address(const os::Descriptor& socket) {
  sockaddr_storage storage = {};
  socklen_t size = sizeof storage;
  ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&storage), &size);
  return IpAddress::of(reinterpret_cast<sockaddr*>(&storage)).value_or(IpAddress());
}

}  // namespace

TEST_CASE("interfaces are chosen by name, pattern and exclusion") {
  CHECK(selected_by({}).size() == 4);
  CHECK(selected_by({"eth0"}) == Strings{"192.0.2.1"});
  CHECK(selected_by({"eth*"}) == Strings{"192.0.2.1", "2001:db8::1"});
  CHECK(selected_by({"^eth0", "eth*"}) == Strings{"2001:db8::1"});
  CHECK(selected_by({"^docker*", "^lo"}) == Strings{"192.0.2.1", "2001:db8::1"});
  CHECK_THROWS_WITH(selected_by({"ib0", "ib1"}),
                    contains("CONVOKE_INTERFACES=ib0,ib1") && contains("eth0 (192.0.2.1)"));
}

TEST_CASE("routes come best first") {
  const PeerAddresses peer = typical_peer();
  SECTION("to another host") {
    AddressBook book = book_of({peer, peer});
    CHECK(routes_to(book, 0) ==
          Strings{"gateway.example:80", "[2001:db8::2]:9", "198.51.100.2:9", "203.0.113.2:9"});

    const Endpoint worked = {ip("203.0.113.2"), 9};
    book.note_reached(0, worked);
    CHECK(routes_to(book, 0) ==
          Strings{"203.0.113.2:9", "gateway.example:80", "[2001:db8::2]:9", "198.51.100.2:9"});
    CHECK(routes_to(book, 1) == routes_to(book, 0));
    CHECK(book.is_proven(0, worked));
    CHECK_FALSE(book.is_proven(1, worked));
  }
  SECTION("on this host") {
    const os::Descriptor beacon = os::open_beacon(peer.local_name);
    CHECK(routes_to(book_of({peer}), 0).front() == "127.0.0.1:9");
  }
}

TEST_CASE("a rank's addresses survive the wire, and damaged ones name their rank") {
  const AddressEntry entry = encode_peer(typical_peer());
  const PeerAddresses peer = PeerDecoder().decode(entry, 3);
  CHECK(encode_peer(peer) == entry);
  CHECK(peer.member.facts.of_rank == typical_peer().member.facts.of_rank);
  CHECK(peer.host->toward_store == ip("198.51.100.2"));

  for (size_t size = 0; size < entry.host.size(); ++size) {
    CHECK_THROWS_WITH(PeerDecoder().decode({entry.host.substr(0, size), entry.rank}, 3),
                      contains("rank 3"));
  }
  for (size_t size = 0; size < entry.rank.size(); ++size) {
    CHECK_THROWS_WITH(PeerDecoder().decode({entry.host, entry.rank.substr(0, size)}, 3),
                      contains("rank 3"));
  }
}

TEST_CASE("the address table stores a host once") {
  const AddressEntry first = {std::string(1000, 'a'), "0"};
  const AddressEntry second = {std::string(1000, 'b'), "1"};
  AddressTable table;
  for (int rank = 0; rank < 20; ++rank) table.add(rank % 2 == 0 ? first : second);
  CHECK(serialize(table).size() < 2300);
  CHECK(AddressTable::decode(serialize(table))[18] == first);
  CHECK(AddressTable::decode(serialize(table))[19] == second);
}

TEST_CASE("a local job, and one restricted to lo, listen only on loopback") {
  const JoinOptions options =
      GENERATE(JoinOptions{.local = true}, JoinOptions{.interfaces = {"lo"}});
  const TcpListeners listeners = listen_within(options, list_interfaces());
  REQUIRE_FALSE(listeners.sockets.empty());
  for (const os::Descriptor& socket : listeners.sockets) CHECK(bound_address(socket).is_loopback());
  for (const IpAddress& address : listeners.addresses) {
    CHECK(address.is_loopback());
  }
}

TEST_CASE("an advertised address takes the listener's port unless it has its own") {
  const JoinOptions options = {.local = true, .advertised = {{"a.example", 0}, {"b.example", 80}}};
  const Listeners listeners = Listeners::open(options, list_interfaces());
  const PeerAddresses own = own_addresses({}, listeners, options, {}, ip("127.0.0.1"));
  CHECK(routes_to(book_of({own}), 0) == Strings{text("127.0.0.1:{}", listeners.port),
                                                text("a.example:{}", listeners.port),
                                                "b.example:80"});
  CHECK(own.host->toward_store == ip("127.0.0.1"));
}

}  // namespace convoke::network
