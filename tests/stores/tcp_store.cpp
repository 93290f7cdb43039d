#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <random>

#include "base/hash.hpp"
#include "base/wire.hpp"
#include "fixtures.hpp"
#include "os/local_socket.hpp"
#include "rendezvous/records.hpp"
#include "rendezvous/stores/tcp_server.hpp"

namespace convoke::test {
namespace {

using namespace tcp_store;

JoinOptions at(const std::string& host, uint16_t port, int rank, int size) {
  return {.rank = rank,
          .size = size,
          .store = parse_store_url(text("tcp://{}:{}", host, port)),
          .secret = "shared",
          .timeout = kPatience};
}

// A connection of this user to a store on loopback that has no secret.
os::Descriptor admitted_client(uint16_t port) {
  connect_to_loopback(port);
  os::Descriptor socket;
  while (!socket) socket = os::connect_locally(local_name_of({.host = "127.0.0.1", .port = port}));
  ::fcntl(socket.get(), F_SETFL, 0);
  const network::Greeting greeting = {
      .job = mix(0, ""), .listener = network::kStoreListener, .key_hash = mix(0, "")};
  send_all(socket, greeting.encode());
  REQUIRE(receive(socket, network::Greeting::kBytes) == network::Greeting().encode());
  return socket;
}

// Returns once the server has hung up.
size_t drain(const os::Descriptor& socket) { return receive(socket, 1 << 20).size(); }

TEST_CASE("a store named by a host name is served on every address") {
  const uint16_t port = free_port();
  const std::vector<Outcome> outcomes = meet_on_threads(
      {at("localhost", port, 0, 3), at("127.0.1.1", port, 1, 3), at("localhost", port, 2, 3)});
  require_one_meeting(outcomes);
}

TEST_CASE("a local job's store is served on loopback alone, whatever its name") {
  const uint16_t port = free_port();
  JoinOptions options = at("localhost", port, 0, 2);
  options.local = true;
  Rank zero(options);
  connect_to_loopback(port);

  const network::IpAddress other = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 2}};
  CHECK(network::TcpListeners::open(port, {&other, 1}, false));

  options.rank = 1;
  const Outcome one = try_to_meet(options);
  require_one_meeting({zero.outcome(), one});
}

TEST_CASE("strangers cost only their own connections") {
  const Venue venue("tcp");
  std::vector<JoinOptions> ranks = venue.everyone(2);
  ranks[0].secret = ranks[1].secret = GENERATE("", "shared");
  Rank zero(ranks[0]);

  std::vector<os::Descriptor> silent(100);
  for (os::Descriptor& socket : silent) socket = connect_to_loopback(venue.port());
  CHECK(drain(silent[0]) <= network::Greeting::kBytes);  // the oldest makes room for the rest

  std::mt19937 random(3);
  std::string noise(5000, '\0');
  for (char& byte : noise) byte = static_cast<char>(random());
  for (const std::string& bytes : {std::string("GET / HTTP/1.0\r\n\r\n"), noise}) {
    const os::Descriptor socket = connect_to_loopback(venue.port());
    send_all(socket, bytes);
    CHECK(drain(socket) <= network::Greeting::kBytes);
  }
  send_all(silent.back(), "CNVKSTOR");
  connect_to_loopback(venue.port());

  const Outcome one = try_to_meet(ranks[1]);
  require_one_meeting({zero.outcome(), one});
}

TEST_CASE("a request past a limit ends its connection at once") {
  const Venue venue("tcp");
  Rank zero(venue.options(0, 2));
  const std::string long_key = serialize(Request{.key = std::string(kLongestKey + 1, 'k')});
  const std::string unknown = serialize(Request{.verb = Request::Verb{9}});
  for (const std::string& bytes :
       {network::make_frame(long_key), network::make_frame(unknown), network::make_frame("x"),
        WireWriter().put<uint32_t>(kLargestFrame + 1).bytes()}) {
    const os::Descriptor socket = admitted_client(venue.port());
    send_all(socket, bytes);
    CHECK(drain(socket) == 0);
  }

  const Outcome one = try_to_meet(venue.options(1, 2));
  require_one_meeting({zero.outcome(), one});
}

TEST_CASE("one secret admits ranks that have it from different places") {
  const Venue venue("tcp");
  const Folder home;
  std::vector<JoinOptions> ranks = venue.everyone(2);
  ranks[0].secret_file = home.path + "/secret";
  ranks[1].secret = chosen_or_own_secret(ranks[0], true).bytes;
  REQUIRE(ranks[1].secret.size() == 64);
  require_one_meeting(meet_on_threads(ranks));
}

TEST_CASE("a rank with no secret that dials before the Unix socket is there still waits for it") {
  const Venue venue("tcp");
  const Access access(venue.options(0, 2));
  const std::array loopback = {network::IpAddress::parse("127.0.0.1").value()};
  std::vector<os::Descriptor> listeners =
      network::TcpListeners::open(venue.port(), loopback, false).value().sockets;
  Rank one(venue.options(1, 2));
  pollfd dialled = {.fd = listeners[0].get(), .events = POLLIN};
  REQUIRE(::poll(&dialled, 1, kPatience / 1ms) == 1);
  {
    // This store refuses the rank over TCP, and is too busy to answer on its Unix socket.
    const os::Descriptor busy = os::listen_locally(local_name_of(access.address));
    Server server(std::move(listeners));
    server.start(access.credentials, 2);
    std::this_thread::sleep_for(1s);
  }
  Rank zero(venue.options(0, 2));
  REQUIRE_THAT(one.outcome().error.message, !contains("secret"));
  require_one_meeting({zero.outcome(), one.outcome()});
}

TEST_CASE("ranks that must agree on authentication are told so") {
  const Venue venue(GENERATE("tcp", "local"));
  std::vector<JoinOptions> ranks = venue.everyone(2);
  ranks[GENERATE(0, 1)].authenticates = false;
  const Rank zero(ranks[0]);
  require_error(try_to_meet(ranks[1]), CONVOKE_ERROR_MISMATCH, "CONVOKE_AUTHENTICATION");
}

TEST_CASE("a server of release 1.0.0 is refused, and told this release's version") {
  const Venue venue("tcp");
  const os::Descriptor listener = listen_on_loopback(venue.port());
  Rank one(venue.options(1, 2));
  std::string heard;
  for (int visit = 0; visit < 2; ++visit) {
    const os::Descriptor socket(::accept(listener.get(), nullptr, nullptr));
    send_all(socket, "CNVKSTOR" + WireWriter().put<uint32_t>(1).bytes() + std::string(17, '\0'));
    heard = receive(socket, 61);
  }
  CHECK(heard == network::Greeting().encode());
  require_error(one.outcome(), CONVOKE_ERROR_MISMATCH, "wire version 1");
}

TEST_CASE("the store holds few connections, and those that it sends away still learn the result") {
  constexpr int kSize = 60;
  const Venue venue("tcp");
  std::vector<JoinOptions> ranks = venue.everyone(kSize);
  ranks.pop_back();
  ranks[0].timeout = 3s;
  // Rank 0 starts last, so that its time is not spent on starting the other threads.
  std::ranges::reverse(ranks);
  for (const Outcome& outcome : meet_on_threads(ranks)) {
    require_error(outcome, CONVOKE_ERROR_TIMEOUT, text("rank {} never arrived", kSize - 1));
  }

  const Rank zero(venue.options(0, 2));
  std::vector<os::Descriptor> clients;
  int staying = 0;
  while (clients.size() < kSize) {
    const os::Descriptor& socket = clients.emplace_back(admitted_client(venue.port()));
    send_all(socket, network::make_frame(serialize(Request())));
    staying += deserialize<Reply>(receive(socket, 6).substr(4)).may_stay ? 1 : 0;
  }
  CHECK(staying == 32);
}

TEST_CASE("a port in use is told from a second rank 0") {
  const Venue venue("tcp");
  JoinOptions options = venue.options(0, 2);
  options.timeout = 50ms;
  SECTION("another program") {
    const os::Descriptor squatter = listen_on_loopback(venue.port());
    require_error(try_to_meet(options), CONVOKE_ERROR_SYSTEM, "port is already in use");
    options.rank = 1;
    require_error(try_to_meet(options), CONVOKE_ERROR_TIMEOUT, "connected, but no answer");
  }
  SECTION("another rank 0") {
    const Rank first(venue.options(0, 2));
    admitted_client(venue.port());
    require_error(try_to_meet(options), CONVOKE_ERROR_MISMATCH, "rank 0 is a duplicate");
  }
}

TEST_CASE("a rank that has posted its addresses learns at once that rank 0 has gone") {
  const Venue venue("tcp");
  std::optional<BlockingStore> store(venue.options(0, 3));
  const rendezvous::Announcement announcement = {.id = std::string(16, 'j'), .size = 3};
  store->set(rendezvous::Keys::announcement(text("{:016x}", mix(0, ""))), serialize(announcement));

  Rank one(venue.options(1, 3));
  REQUIRE(store->get(rendezvous::Keys(announcement.id).entry(1)));
  std::this_thread::sleep_for(100ms);  // for the reply to reach it
  store.reset();
  require_error(one.outcome(), CONVOKE_ERROR_PEER_LOST, "rank 0 stopped serving");
}

TEST_CASE("meetings leak no descriptor") {
  const Venue venue(GENERATE("tcp", "file", "redis"));
  const auto open_descriptors = [] {
    int count = 0;
    for (int fd = 0; fd < 1024; ++fd) count += ::fcntl(fd, F_GETFD) >= 0 ? 1 : 0;
    return count;
  };
  const int before = open_descriptors();
  require_one_meeting(meet_on_threads(venue.everyone(4)));
  CHECK(open_descriptors() == before);
}

}  // namespace
}  // namespace convoke::test
