// URLs, and what is peculiar to the file, Redis and custom stores.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixtures.hpp"

namespace convoke::test {
namespace {

JoinOptions through(const std::string& url, int rank) {
  return {.rank = rank, .size = 2, .store = parse_store_url(url), .timeout = kPatience};
}

TEST_CASE("URLs name stores") {
  const auto [url, description, one_host] = GENERATE(table<std::string, std::string, bool>({
      {" TCP://node-a:29500/ ", "tcp://node-a:29500", false},
      {"tcp://localhost:1", "tcp://localhost:1", false},
      {"tcp://127.0.1.1:65535", "tcp://127.0.1.1:65535", true},
      {"tcp://[::1]:80", "tcp://[::1]:80", true},
      {"tcp://[fe80::1%eth0]:80", "tcp://[fe80::1%eth0]:80", false},
      {"file:///Some dir", "file:///Some dir", false},
      {"local://Job", "local://Job", true},
      {"redis://cache", "redis://cache:6379/0", false},
      {"redis://me:hunter2@127.0.0.1:7000/3", "redis://127.0.0.1:7000/3", true},
  }));
  CHECK(parse_store_url(url)->describe() == description);
  CHECK(parse_store_url(url)->implies_one_host() == one_host);
}

TEST_CASE("a Redis password may hold any character") {
  CHECK(parse_store_url("redis://:a@b/c:d%40%zz%4@host")->password == "a@b/c:d@%zz%4");
  CHECK(parse_store_url("redis://word%21@host")->password == "word!");
}

TEST_CASE("a bad URL is refused with the forms that work, and without its password") {
  const std::string url = GENERATE(
      "", "host", "http://host:1", "tcp://host", "tcp://:1", "tcp://host:0", "tcp://host:65536",
      "tcp://::1:80", "tcp://[host]:1", "tcp://a b:1", "file://relative", "local://",
      "redis://:hunter2@host/x", "rediss://:hunter2@host", ":hunter2@host", "tcp://:hunter2@host:1",
      "redis://host?password=hunter2", "redis://:hunter2", "redis://me:hunter2/3");
  CAPTURE(url);
  CHECK_THROWS_WITH(parse_store_url(url), contains("file:///dir") && !contains("hunter2"));
}

TEST_CASE("the file store makes its folder, and leaves other files alone") {
  const Folder folder;
  const std::string url = "file://" + folder.path;
  require_one_meeting(meet_on_threads({through(url + "/a/b/", 0), through(url + "/a/b", 1)}));

  const os::Descriptor junk(::creat((folder.path + "/convoke.notice").c_str(), 0600));
  REQUIRE(::write(junk.get(), "junk", 4) == 4);
  require_one_meeting(meet_on_threads({through(url, 0), through(url, 1)}));
  CHECK(folder.names() == std::vector<std::string>{"a"});
}

TEST_CASE("the file store says what is wrong with its folder") {
  const Folder folder;
  const os::Descriptor file(::creat((folder.path + "/convoke.notice").c_str(), 0600));
  require_error(try_to_meet(through("file://" + folder.path + "/convoke.notice", GENERATE(0, 1))),
                CONVOKE_ERROR_SYSTEM, "convoke.notice: Not a directory");
  REQUIRE(::ftruncate(file.get(), kLargestValue + 1) == 0);
  require_error(try_to_meet(through("file://" + folder.path, 1)), CONVOKE_ERROR_SYSTEM, "limit");
}

TEST_CASE("the file store is private, unless authentication is off") {
  const Folder parent;
  const std::string folder = parent.path + "/store";
  JoinOptions options = through("file://" + folder, 0);
  options.authenticates = GENERATE(true, false);
  const mode_t usual = ::umask(022);
  BlockingStore(options).set("key", "value");
  ::umask(usual);

  const auto mode_of = [](const std::string& path) {
    struct stat status = {};
    ::stat(path.c_str(), &status);
    return status.st_mode & 0777;
  };
  CHECK(mode_of(folder) == (options.authenticates ? 0700 : 0755));
  CHECK(mode_of(folder + "/key") == (options.authenticates ? 0600 : 0644));
}

TEST_CASE("a ticket is refused if it is none, and soon if its process has gone") {
  CHECK_THROWS_WITH(store_of({"CNVK and more"}), contains("this release of Convoke"));

  const TicketIssuer issuer;
  StoreAddress address = *store_of(issuer.ticket());
  SECTION("gone") { address.port = free_port(); }
  SECTION("forged") { address.ticket.key[0] ^= 1; }
  const JoinOptions options = {.size = 2, .store = std::make_shared<StoreAddress>(address)};
  require_error(try_to_meet(options), CONVOKE_ERROR_PEER_LOST, "must run until the ranks have met");
}

TEST_CASE("Redis may start late, and ask for a password") {
  const uint16_t port = free_port();
  const auto url = [&](const char* login) { return text("redis://{}localhost:{}/2", login, port); };
  Rank zero(through(url(":hunter2@"), 0));
  Rank one(through(url("default:hunter2@"), 1));
  std::this_thread::sleep_for(50ms);
  const RedisServer server(port, "hunter2");
  require_one_meeting({zero.outcome(), one.outcome()});
  CHECK(zero.outcome().meeting->peers[0].host->toward_store ==
        network::IpAddress::parse("127.0.0.1"));

  const Outcome wrong = try_to_meet(through(url(":hunter3@"), 0));
  require_error(wrong, CONVOKE_ERROR_SYSTEM, "refused the user or password");
  CHECK_THAT(wrong.error.message, !contains("hunter"));
  require_error(try_to_meet(through(url(""), 1)), CONVOKE_ERROR_SYSTEM, "needs a password");
}

TEST_CASE("Redis keys lie in the chosen database, expire, and are put back") {
  const uint16_t port = free_port();
  const RedisServer server(port);
  const std::string url = text("redis://127.0.0.1:{}/5", port);
  Rank zero(through(url, 0));
  const Time end = Clock::now() + kPatience;
  while (server.ask("-n 5 dbsize") != "3\n" && Clock::now() < end) std::this_thread::sleep_for(5ms);
  CHECK(server.ask("dbsize") == "0\n");
  CHECK(std::stoi(server.ask("-n 5 ttl convoke.notice")) > 0);

  server.ask("flushall");
  server.ask("client kill type normal");
  const Outcome one = try_to_meet(through(url, 1));
  require_one_meeting({zero.outcome(), one});
  require_error(try_to_meet(through(url + "000", 1)), CONVOKE_ERROR_SYSTEM, "refused SELECT");
}

TEST_CASE("an absent Redis is named, with the addresses tried") {
  JoinOptions options = through(text("redis://:hunter2@127.0.0.1:{}", free_port()), 0);
  options.timeout = 20ms;
  const Outcome outcome = try_to_meet(options);
  require_error(outcome, CONVOKE_ERROR_TIMEOUT, " (connection refused)");
  CHECK_THAT(outcome.error.message, !contains("hunter"));
}

TEST_CASE("a custom store's callbacks are checked, and its context is released once") {
  int releases = 0;
  convoke_store_callbacks callbacks = {.context = &releases};
  callbacks.release = [](void* count) { ++*static_cast<int*>(count); };
  CHECK_THROWS_WITH(custom_store(callbacks), contains("`set`"));
  callbacks.set = [](void*, const char*, const void*, size_t) { return CONVOKE_ERROR_TIMEOUT; };
  CHECK_THROWS_WITH(custom_store(callbacks), contains("`get`"));

  std::string expected = "`set` callback returned status 3";
  callbacks.get = [](void*, const char*, int64_t, void*, size_t, size_t*) {
    return CONVOKE_PENDING;
  };
  SECTION("a failure") {}
  SECTION("a value past the limit") {
    expected = "the limit is";
    callbacks.get = [](void*, const char*, int64_t, void*, size_t, size_t* size) {
      *size = SIZE_MAX;
      return CONVOKE_OK;
    };
  }
  JoinOptions options{.size = 2, .store = custom_store(callbacks)};
  require_error(try_to_meet(options), CONVOKE_ERROR_SYSTEM, expected);
  CHECK(releases == 0);
  options.store.reset();
  CHECK(releases == 1);
}

}  // namespace
}  // namespace convoke::test
