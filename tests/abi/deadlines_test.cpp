// A missing rank is an error, never a hang.
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

#include "support.hpp"

namespace convoke::test {
namespace {

void check_blames(const Result& result, convoke_status status, int rank) {
  check_error(result, status, "rank " + std::to_string(rank));
  CHECK(result.ranks_at_fault == std::vector{rank});
}

// Rank 1 of 2, in a process of its own, which makes three barriers.
class Peer {
 public:
  Peer(const std::string& store, const std::string& transport) {
    const std::string store_variable = "CONVOKE_STORE=" + store;
    const std::string transport_variable = "CONVOKE_TRANSPORTS=" + transport;
    const char* arguments[] = {COLLECTIVES_PROGRAM, "0", "barrier", "barrier", "barrier", nullptr};
    const char* environment[] = {"CONVOKE_RANK=1",           "CONVOKE_SIZE=2",
                                 "CONVOKE_INTERFACES=lo",    store_variable.c_str(),
                                 transport_variable.c_str(), nullptr};
    REQUIRE(posix_spawn(&pid_, arguments[0], nullptr, nullptr, const_cast<char**>(arguments),
                        const_cast<char**>(environment)) == 0);
  }

  Peer(const Peer&) = delete;

  ~Peer() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

 private:
  pid_t pid_ = 0;
};

TEST_CASE("a rank that misses a call's deadline is named, and the communicator fails") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(3, {{"transports", transport}});
  ranks.prove_usable();
  Request hurried;
  Request patient;
  hurried.options.timeout_ms = 300;
  patient.options.timeout_ms = CONVOKE_NO_TIMEOUT;
  ok(convoke_barrier(ranks[2], &patient.options));
  const auto start = std::chrono::steady_clock::now();
  ok(convoke_barrier(ranks[0], &hurried.options));

  check_blames(hurried.wait(), CONVOKE_ERROR_TIMEOUT, 1);
  CHECK(std::chrono::steady_clock::now() - start >= std::chrono::milliseconds(300));
  check_blames(patient.wait(), CONVOKE_ERROR_TIMEOUT, 1);
  check_blames(result_of(ranks[0]), CONVOKE_ERROR_TIMEOUT, 1);
  check_error(result_of(convoke_barrier(ranks[0], nullptr)), CONVOKE_ERROR_TIMEOUT, "rank 1");
}

TEST_CASE("a receive and a large send have deadlines") {
  Ranks ranks(2);
  Bytes buffer(kLargeBytes);
  convoke_options options = CONVOKE_OPTIONS_INIT;
  options.timeout_ms = 50;
  const convoke_status status =
      GENERATE(true, false)
          ? convoke_send(ranks[0], buffer.data(), buffer.size(), CONVOKE_UINT8, 1, 0, &options)
          : convoke_recv(ranks[0], buffer.data(), 1, CONVOKE_UINT8, 1, 0, nullptr, &options);
  check_error(result_of(status), CONVOKE_ERROR_TIMEOUT, "rank 1");
}

TEST_CASE("CONVOKE_TIMEOUT bounds start-up") {
  const std::string url = fresh_store();
  convoke_comm* comm = nullptr;
  const convoke_status status =
      create_rank(0, 2, {{"store", url.c_str()}, {"timeout", "300ms"}}, &comm);
  check_error(result_of(status), CONVOKE_ERROR_TIMEOUT, "rank 1");
  CHECK(comm == nullptr);
}

TEST_CASE("CONVOKE_TIMEOUT bounds a call, unless the call turns its deadline off") {
  Ranks alone(1, {{"timeout", "500ms"}});
  int32_t value = 0;
  Request unhurried;
  unhurried.options.timeout_ms = CONVOKE_NO_TIMEOUT;
  ok(convoke_recv(alone[0], &value, 1, CONVOKE_INT32, 0, 0, nullptr, &unhurried.options));
  CHECK(convoke_request_wait(unhurried.handle, 700) == CONVOKE_PENDING);
  const int32_t sent = 1;
  ok(convoke_send(alone[0], &sent, 1, CONVOKE_INT32, 0, 0, nullptr));
  ok(unhurried.wait());
  CHECK(convoke_recv(alone[0], &value, 1, CONVOKE_INT32, 0, 0, nullptr, nullptr) ==
        CONVOKE_ERROR_TIMEOUT);
}

TEST_CASE("a rank that was killed is lost") {
  ON_EACH_TRANSPORT(transport);
  const std::string url = fresh_store();
  Ranks ranks = Ranks::empty(1);
  {
    const Peer peer(url, transport);
    ok(create_rank(0, 2, {{"store", url.c_str()}, {"transports", transport}}, &ranks[0]));
    ok(convoke_barrier(ranks[0], nullptr));
  }
  // The peer may have got as far as its part of the second barrier.
  convoke_barrier(ranks[0], nullptr);
  CHECK(convoke_barrier(ranks[0], nullptr) == CONVOKE_ERROR_PEER_LOST);
  check_blames(result_of(ranks[0]), CONVOKE_ERROR_PEER_LOST, 1);
}

TEST_CASE("a rank that has left is lost only to the calls that need it") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(3, {{"transports", transport}});
  if (GENERATE(true, false)) ranks.prove_usable();
  ranks.destroy(2);
  linger();
  int32_t value = 0;
  ok(convoke_send(ranks[0], &value, 1, CONVOKE_INT32, 1, 0, nullptr));
  ok(convoke_recv(ranks[1], &value, 1, CONVOKE_INT32, 0, 0, nullptr, nullptr));
  drive(2, Driver::thread_each,
        [&](int rank, auto*) { return convoke_barrier(ranks[rank], nullptr); });
  for (const int rank : {0, 1}) check_blames(result_of(ranks[rank]), CONVOKE_ERROR_PEER_LOST, 2);
}

}  // namespace
}  // namespace convoke::test
