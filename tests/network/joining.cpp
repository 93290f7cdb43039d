// Whole jobs, with a thread for each rank, a file store and the real membership protocol.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <thread>

#include "membership/job.hpp"
#include "rendezvous/meeting.hpp"
#include "rendezvous/stores/address.hpp"
#include "rig.hpp"
#include "support/catch.hpp"

namespace convoke::network {
namespace {

using namespace std::chrono_literals;

class TemporaryStore {
 public:
  ~TemporaryStore() { std::filesystem::remove_all(folder_); }

  JoinOptions options(int size) const {
    return {.size = size,
            .store = parse_store_url("file://" + folder_.string()),
            .local = true,
            .timeout = kPatience};
  }

 private:
  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("convoke-test-" + to_hex(random_bytes(8)));
};

// Runs `body` as every rank at once, and returns what each threw.
std::vector<std::string> on_every_rank(const JoinOptions& options,
                                       const std::function<void(JoinOptions)>& body) {
  std::vector<std::string> errors(options.size);
  std::vector<std::thread> threads;
  threads.reserve(options.size);
  for (int rank = 0; rank < options.size; ++rank) {
    threads.emplace_back([&, rank] {
      JoinOptions own = options;
      own.rank = rank;
      try {
        body(own);
      } catch (const Error& error) {
        errors[rank] = error.message;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return errors;
}

std::vector<std::shared_ptr<Job>> join_all(const JoinOptions& options) {
  std::vector<std::shared_ptr<Job>> jobs(options.size);
  const auto errors = on_every_rank(options, [&](const JoinOptions& own) {
    jobs[own.rank] = Job::join(own, {"host", text("facts of {}", own.rank)}, {});
  });
  REQUIRE(errors == std::vector<std::string>(options.size));
  return jobs;
}

struct Tally final : GroupObserver {
  Activity activity() const override { return {}; }
  AgreementStatus agreement_status() const override { return {}; }
  void on_connection(LaneId, int, Connection) override { ++connections; }
  void on_departure(int, bool orderly) override { ++(orderly ? goodbyes : deaths); }
  void on_failure(const Failure&) override { ++failures; }

  std::atomic<int> connections = 0;
  std::atomic<int> goodbyes = 0;
  std::atomic<int> deaths = 0;
  std::atomic<int> failures = 0;
};

std::shared_ptr<Tally> open_pair(Job& job) {
  auto tally = std::make_shared<Tally>();
  job.post(&Membership::open_group, 1, membership::Roster(job.members(), {0, 1}), tally);
  return tally;
}

bool eventually(const std::function<bool()>& condition) {
  const Time deadline = Clock::now() + kPatience / 2;
  while (!condition() && Clock::now() < deadline) std::this_thread::sleep_for(1ms);
  return condition();
}

int exit_status_of(pid_t child) {
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

// Below the ports that the kernel hands out, so that they stay free.
PortRange free_ports(uint16_t count) {
  for (uint16_t first = 20000 + ::getpid() % 1000 * 8; first < 32000; first += count) {
    try {
      for (uint16_t i = 0; i < count; ++i) HeldPort(HeldPort::Manner::silent, first + i);
      return {first, static_cast<uint16_t>(first + count - 1)};
    } catch (const Error&) {
      continue;
    }
  }
  throw std::runtime_error("no ports are free");
}

}  // namespace

TEST_CASE("every rank learns every member") {
  const TemporaryStore store;
  JoinOptions options = store.options(GENERATE(1, 2, 5, 24));
  options.secret = GENERATE("", "sesame");
  if (options.size == 1) options.store = nullptr;
  const auto jobs = join_all(options);
  for (int rank = 0; rank < options.size; ++rank) {
    CHECK(jobs[rank]->self() == rank);
    REQUIRE(std::ssize(jobs[rank]->members()) == options.size);
    CHECK(jobs[rank]->members().back().facts.of_rank == text("facts of {}", options.size - 1));
    CHECK(jobs[rank]->members().back().pid == ::getpid());
  }
}

TEST_CASE("ranks may leave as soon as they have joined, again and again, and leak nothing") {
  const TemporaryStore store;
  JoinOptions options = store.options(GENERATE(4, 8));
  options.ports = free_ports(options.size);
  const int cycles = soaking() ? 1000 : 20;
  join_all(options);
  const int descriptors = count_entries("/proc/self/fd");
  const int threads = count_entries("/proc/self/task");

  const auto errors = on_every_rank(options, [&](const JoinOptions& own) {
    for (int cycle = 0; cycle < cycles; ++cycle) Job::join(own, {}, {});
  });
  CHECK(errors == std::vector<std::string>(options.size));
  CHECK(count_entries("/proc/self/fd") == descriptors);
  CHECK(eventually([&] { return count_entries("/proc/self/task") <= threads; }));
}

TEST_CASE("bad settings end a join with their own message") {
  const TemporaryStore store;
  JoinOptions options = store.options(2);
  SECTION("a port in use") {
    const HeldPort taken(HeldPort::Manner::silent);
    options.ports = {taken.port, taken.port};
    CHECK_THROWS_WITH(Job::join(options, {}, {}), contains("CONVOKE_PORTS") && contains("in use"));
  }
  SECTION("no such interface") {
    options.interfaces = {"absent0"};
    CHECK_THROWS_WITH(Job::join(options, {}, {}),
                      contains("absent0") && contains("lo (127.0.0.1)"));
  }
  SECTION("different secrets") {
    const auto errors = on_every_rank(options, [](JoinOptions own) {
      own.timeout = 3s;
      own.secret = own.rank == 0 ? "sesame" : "barley";
      Job::join(own, {}, {});
    });
    for (const std::string& error : errors) CHECK_THAT(error, contains("CONVOKE_SECRET"));
  }
}

TEST_CASE("a neighbour that never answers is named, unless the join is stopped first") {
  const TemporaryStore store;
  JoinOptions options = store.options(2);
  Meeting unattended;  // whose listeners stay open
  const bool stopped = GENERATE(false, true);
  if (!stopped) options.timeout = 2s;

  std::stop_source stop;
  const auto errors = on_every_rank(options, [&](const JoinOptions& own) {
    if (own.rank == 0) return static_cast<void>(Job::join(own, {}, stop.get_token()));
    unattended = meet(own, {"node-b", 4121}, list_interfaces(), Clock::now() + kPatience, {});
    std::this_thread::sleep_for(100ms);
    if (stopped) stop.request_stop();
  });
  if (stopped) {
    CHECK_THAT(errors[0], contains("aborted"));
  } else {
    CHECK_THAT(errors[0], contains("rank 1 (node-b, pid 4121)") &&
                              contains("its Unix socket (connected, but no answer)"));
  }
}

TEST_CASE("a forked child that destroys its jobs and exits does not disturb the parent") {
  const TemporaryStore store;
  auto jobs = join_all(store.options(2));
  const auto first = open_pair(*jobs[0]);
  const auto second = open_pair(*jobs[1]);

  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    jobs[0]->post(&Membership::close_group, 1);
    jobs.pop_back();
    std::exit(0);
  }
  CHECK(exit_status_of(child) == 0);

  jobs[0]->post(&Membership::connect, 1, LaneId::collectives, 1);
  CHECK(eventually([&] { return first->connections == 1 && second->connections == 1; }));
  CHECK(first->goodbyes + first->deaths + first->failures == 0);
  jobs.pop_back();
  CHECK(eventually([&] { return first->goodbyes == 1; }));
}

TEST_CASE("a process that exits says goodbye, and one that dies does not") {
  const TemporaryStore store;
  JoinOptions options = store.options(2);
  const bool exits = GENERATE(true, false);
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    options.rank = 1;
    const auto job = Job::join(options, {}, {});
    const auto tally = open_pair(*job);
    eventually([&] { return tally->connections == 1; });
    if (exits) std::exit(0);
    ::_exit(0);
  }
  const auto job = Job::join(options, {}, {});
  const auto tally = open_pair(*job);
  job->post(&Membership::connect, 1, LaneId::collectives, 1);
  CHECK(exit_status_of(child) == 0);
  CHECK(eventually([&] { return (exits ? tally->goodbyes : tally->deaths) == 1; }));
  CHECK(tally->connections == 1);
}

TEST_CASE("a process can exit while its control thread is stuck") {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    const auto job = Job::join({}, {}, {});
    std::atomic<bool> stuck = false;
    job->post(&Membership::open_group, 1, membership::Roster(job->members(), {0}),
              std::make_shared<Tally>());
    job->post(&Membership::shrink, 1, {}, kNever, [&](const auto&) {
      stuck = true;
      std::this_thread::sleep_for(2 * kPatience);
    });
    std::exit(eventually([&] { return stuck.load(); }) ? 0 : 1);
  }
  CHECK(exit_status_of(child) == 0);
}

}  // namespace convoke::network
