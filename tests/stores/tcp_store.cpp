#include <fcntl.h>
#include <sys/socket.h>

#include <random>

#include "base/wire.hpp"
#include "fixtures.hpp"
#include "rendezvous/stores/dialer.hpp"
#include "rendezvous/stores/records.hpp"
#include "rendezvous/stores/store.hpp"
#include "rendezvous/stores/tcp_protocol.hpp"

namespace convoke::test {
namespace {

using namespace tcp_store;

JoinOptions at(const std::string& host, uint16_t port, int rank, int size) {
  return {.rank = rank,
          .size = size,
          .store = parse_store_url(text("tcp://{}:{}", host, port)),
          .timeout = kPatience};
}

os::Descriptor admitted_client(uint16_t port) {
  os::Descriptor socket = connect_to_loopback(port);
  receive(socket, kGreetingBytes);
  send_all(socket, make_greeting("") + make_proof(Side::client, "", "", ""));
  REQUIRE(receive(socket, kAdmissionBytes).at(0) == 1);
  return socket;
}

// Returns once the server has hung up.
size_t drain(const os::Descriptor& socket) { return receive(socket, 1 << 20).size(); }

TEST_CASE("HMAC-SHA256 gives the result of RFC 4231's second case") {
  CHECK(to_hex(hmac_sha256("Jefe", "what do ya want for nothing?")) ==
        "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
  CHECK(equal_in_constant_time("abc", "abc"));
  CHECK(!equal_in_constant_time("abc", "abd"));
  CHECK(!equal_in_constant_time("abc", "ab"));
  CHECK(random_bytes(kNonceBytes) != random_bytes(kNonceBytes));
}

TEST_CASE("a store named by a host name is served on every address") {
  const uint16_t port = free_port();
  const std::vector<Outcome> outcomes = meet_on_threads(
      {at("localhost", port, 0, 3), at("127.0.1.1", port, 1, 3), at("localhost", port, 2, 3)});
  require_one_meeting(outcomes);
  CHECK(outcomes[1].address_toward_store == "127.0.0.1");
}

TEST_CASE("a local job's store is served on loopback alone, whatever its name") {
  const uint16_t port = free_port();
  JoinOptions options = at("localhost", port, 0, 2);
  options.local = true;
  Rank chair(options);
  connect_to_loopback(port);

  const Waiter waiter(kNever, {}, 1);
  StoreDialer dialer({.host = "127.0.0.2", .port = port}, StoreDialer::Ready::connected, waiter);
  CHECK(!dialer.dial(Clock::now() + 20ms));
  CHECK(dialer.describe_attempts() == "127.0.0.2: Connection refused");
  options.rank = 1;
  const Outcome guest = try_to_meet(options);
  require_one_meeting({chair.outcome(), guest});
}

TEST_CASE("strangers cost only their own connections") {
  const Venue venue("tcp");
  std::vector<JoinOptions> ranks = venue.everyone(2);
  ranks[0].secret = ranks[1].secret = GENERATE("", "shared");
  Rank chair(ranks[0]);

  std::vector<os::Descriptor> silent(100);
  for (os::Descriptor& socket : silent) socket = connect_to_loopback(venue.port());
  CHECK(drain(silent[0]) == kGreetingBytes);  // the oldest makes room for the rest

  std::mt19937 random(3);
  std::string noise(5000, '\0');
  for (char& byte : noise) byte = static_cast<char>(random());
  for (const std::string& bytes : {std::string("GET / HTTP/1.0\r\n\r\n"), noise}) {
    const os::Descriptor socket = connect_to_loopback(venue.port());
    send_all(socket, bytes);
    CHECK(drain(socket) <= kGreetingBytes);
  }
  send_all(silent.back(), kMagic);
  connect_to_loopback(venue.port());

  const Outcome guest = try_to_meet(ranks[1]);
  require_one_meeting({chair.outcome(), guest});
}

TEST_CASE("a request past a limit ends its connection at once") {
  const Venue venue("tcp");
  Rank chair(venue.options(0, 2));
  const auto header = [](uint8_t verb, uint32_t key_size, uint32_t value_size) {
    return WireWriter().put(verb).put<uint32_t>(0).put(key_size).put(value_size).bytes();
  };
  const std::string wait = encode({.verb = Verb::get, .key = "absent", .wait_ms = 3600000});
  std::string many_keys;
  for (int key = 0; key < 100; ++key) many_keys += encode({Verb::set, std::to_string(key), "v"});

  for (const std::string& bytes :
       {header(1, kLongestKey + 1, 0), header(1, 1, kLargestGuestValue + 1),
        header(1, UINT32_MAX, UINT32_MAX), header(9, 0, 0), wait + wait, many_keys}) {
    const os::Descriptor socket = admitted_client(venue.port());
    send_all(socket, bytes);
    CHECK(drain(socket) == 0);
  }
  const Outcome guest = try_to_meet(venue.options(1, 2));
  require_one_meeting({chair.outcome(), guest});
}

TEST_CASE("a rank with the wrong secret is turned away, and the meeting goes on") {
  const Venue venue(GENERATE("tcp", "local"));
  const auto [served, offered] = GENERATE(
      table<std::string, std::string>({{"hunter2", "hunter3"}, {"hunter2", ""}, {"", "hunter3"}}));
  std::vector<JoinOptions> ranks = venue.everyone(2);
  ranks[0].secret = served;
  ranks[1].secret = offered;
  const CapturedLog log;
  Rank chair(ranks[0]);
  const Outcome refused = try_to_meet(ranks[1]);
  require_error(refused, CONVOKE_ERROR_MISMATCH, "CONVOKE_SECRET");
  CHECK_THAT(refused.error.message, !contains("hunter"));

  ranks[1].secret = served;
  const Outcome guest = try_to_meet(ranks[1]);
  require_one_meeting({chair.outcome(), guest});
  CHECK_THAT(log.lines.at(0), contains("turned away") && contains("CONVOKE_SECRET"));
  for (const std::string& line : log.lines) CHECK_THAT(line, !contains("hunter"));
}

TEST_CASE("a server is refused if it lacks the secret or speaks another version") {
  const Venue venue("tcp");
  const bool other_version = GENERATE(false, true);
  const os::Descriptor listener = listen_on_loopback(venue.port());
  JoinOptions options = venue.options(1, 2);
  options.secret = "shared";
  Rank guest(options);

  const os::Descriptor socket(::accept(listener.get(), nullptr, nullptr));
  std::string greeting = make_greeting("other");
  if (other_version) ++greeting[kMagic.size()];
  send_all(socket, greeting);
  send_all(socket, '\1' + receive(socket, kIntroductionBytes).substr(kGreetingBytes));
  require_error(guest.outcome(), CONVOKE_ERROR_MISMATCH,
                other_version ? "wire version" : "different CONVOKE_SECRET");
}

TEST_CASE("a port in use is told from a second rank 0") {
  const Venue venue("tcp");
  JoinOptions options = venue.options(0, 2);
  options.timeout = 50ms;
  SECTION("another program") {
    const os::Descriptor squatter = listen_on_loopback(venue.port());
    require_error(try_to_meet(options), CONVOKE_ERROR_SYSTEM, "port is already in use");
    options.rank = 1;
    require_error(try_to_meet(options), CONVOKE_ERROR_TIMEOUT, "listens there but says nothing");
  }
  SECTION("another rank 0") {
    const Rank first(venue.options(0, 2));
    admitted_client(venue.port());
    require_error(try_to_meet(options), CONVOKE_ERROR_MISMATCH, "rank 0 is a duplicate");
  }
}

TEST_CASE("a rank that has posted its card learns at once that rank 0 has gone") {
  const Venue venue("tcp");
  const JoinOptions options = venue.options(0, 3);
  const Waiter waiter(Clock::now() + kPatience, {}, 3);
  auto store = open_store(options, waiter);
  const meeting::Notice notice{.job = std::string(16, 'j'), .size = 3};
  store->set(meeting::Keys::notice(), meeting::encode_notice(notice));
  Rank guest(venue.options(1, 3));
  REQUIRE(store->get(meeting::Keys(notice.job).card(1), waiter.deadline()));
  store.reset();
  require_error(guest.outcome(), CONVOKE_ERROR_PEER_LOST, "rank 0 stopped serving");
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
