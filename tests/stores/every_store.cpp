// What every store must do.
#include <sys/resource.h>

#include <condition_variable>
#include <deque>
#include <random>
#include <set>

#include "base/log.hpp"
#include "fixtures.hpp"
#include "rendezvous/records.hpp"

namespace convoke::test {
namespace {

JoinOptions with_timeout(JoinOptions options, Duration timeout) {
  options.timeout = timeout;
  return options;
}

// Collects the warnings of ranks on other threads.
class SharedLog {
 public:
  SharedLog() { set_log_callback(keep, this, CONVOKE_LOG_WARNING); }
  ~SharedLog() { set_log_callback(nullptr, nullptr, CONVOKE_LOG_WARNING); }

  // The first line that starts so, or "" if none comes.
  std::string await(const std::string& start) {
    std::unique_lock lock(mutex_);
    const auto starts_so = [&](const std::string& line) { return line.starts_with(start); };
    if (!grew_.wait_for(lock, kPatience, [&] { return std::ranges::any_of(lines_, starts_so); }))
      return "";
    return *std::ranges::find_if(lines_, starts_so);
  }

 private:
  static void keep(void* context, convoke_log_level /*level*/, const char* line) {
    SharedLog& self = *static_cast<SharedLog*>(context);
    const std::lock_guard lock(self.mutex_);
    self.lines_.emplace_back(line);
    self.grew_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable grew_;
  std::vector<std::string> lines_;
};

TEST_CASE("a store sets, replaces, waits for and removes keys") {
  const std::string kind = EVERY_STORE;
  CAPTURE(kind);
  const Venue venue(kind);
  const std::string large = std::string(3 << 20, '\0') + "end";

  std::jthread echo([&] {
    BlockingStore store(venue.options(1, 2));
    store.set("empty", "");
    store.set("key", "old");
    store.set("key", "new");
    store.set("doomed", "value");
    store.remove("doomed");
    store.remove("never set");
    store.set("echo", store.get("large") == large ? "same" : "different");
  });

  BlockingStore store(venue.options(0, 2));
  CHECK(!store.get("echo", 0ms));
  CHECK(!store.get("echo", 10ms));
  store.set("large", large);
  CHECK(store.get("echo") == "same");
  CHECK(store.get("empty", 0ms) == std::string());
  CHECK(store.get("key", 0ms) == "new");
  CHECK(!store.get("doomed", 0ms));
  echo.join();
}

TEST_CASE("ranks meet in any order, and leave nothing behind") {
  const std::string kind = EVERY_STORE;
  const Venue venue(kind);
  std::mt19937 random(7);
  for (const int size : {2, 3, 8}) {
    CAPTURE(kind, size);
    std::vector<JoinOptions> order = venue.everyone(size);
    std::shuffle(order.begin(), order.end(), random);
    std::map<int, Rank> ranks;
    for (JoinOptions& options : order) {
      options.secret = size == 3 ? "shared" : "";
      ranks.try_emplace(options.rank, options);
      std::this_thread::sleep_for(random() % 20 * 1ms);
    }
    std::vector<Outcome> outcomes(size);
    for (auto& [rank, thread] : ranks) outcomes[rank] = thread.outcome();
    require_one_meeting(outcomes);
  }
  if (kind != "tcp" && kind != "local" && kind != "ticket") CHECK(venue.key_count() == 0);
}

TEST_CASE("back-to-back meetings of changing sizes and coordinators never mix") {
  const std::string kind = EVERY_STORE;
  CAPTURE(kind);
  const Venue venue(kind);
  const int rounds = soaking() ? 2000 : 48;
  const auto size_in = [](int round) { return round % 6 == 4 ? 2 : 4; };
  // The two threads that sit a round out keep their ranks, since they are early for the next.
  const auto rank_in = [](int round, int thread) {
    return thread < 2 ? thread ^ (round / 3 % 2) : thread;
  };

  std::vector<std::vector<Outcome>> outcomes(rounds);
  for (int round = 0; round < rounds; ++round) outcomes[round].resize(size_in(round));
  std::deque<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      for (int round = 0; round < rounds; ++round) {
        const int rank = rank_in(round, thread);
        if (rank >= size_in(round)) continue;
        outcomes[round][rank] = try_to_meet(venue.options(rank, size_in(round)), round);
        if (!outcomes[round][rank].meeting) return;
      }
    });
  }
  for (std::jthread& thread : threads) thread.join();

  std::set<uint64_t> jobs;
  for (int round = 0; round < rounds; ++round) {
    CAPTURE(round);
    require_one_meeting(outcomes[round], round);
    REQUIRE(jobs.insert(outcomes[round][0].meeting->job).second);
  }
}

TEST_CASE("a rank other than rank 0 can serve the store") {
  const Venue venue("tcp");
  std::vector<JoinOptions> ranks = venue.everyone(4);
  for (JoinOptions& options : ranks) options.launch.first_on_store_host = options.rank == 2;
  require_one_meeting(meet_on_threads(ranks));

  ranks.erase(ranks.begin());
  ranks[1].timeout = 2s;
  require_error(meet_on_threads(ranks)[1], CONVOKE_ERROR_TIMEOUT, "rank 0");
}

TEST_CASE("a slow meeting says who is missing, and then goes on") {
  std::deque<Venue> venues;
  for (const char* kind : {"tcp", "local", "file", "redis", "custom", "minimal"})
    venues.emplace_back(kind);
  SharedLog log;
  // At each store the size differs, and so tells whose line it is. Rank 1 is late at all of them.
  std::deque<std::map<int, Rank>> meetings(venues.size());
  const auto size_at = [](size_t venue) { return static_cast<int>(venue) + 3; };
  for (size_t venue = 0; venue < venues.size(); ++venue) {
    for (const JoinOptions& options : venues[venue].everyone(size_at(venue))) {
      if (options.rank != 1) meetings[venue].try_emplace(options.rank, options);
    }
  }
  std::deque<Venue> without_coordinator;
  std::deque<Rank> lone_ranks;
  for (const char* kind : {"tcp", "local", "file", "redis", "custom", "minimal"}) {
    const int size = 20 + static_cast<int>(lone_ranks.size());
    lone_ranks.emplace_back(without_coordinator.emplace_back(kind).options(1, size));
  }

  for (size_t venue = 0; venue < venues.size(); ++venue) {
    CAPTURE(venue);
    CHECK_THAT(log.await(text("rank 1 of {} has waited", 20 + venue)), contains("for rank 0"));
    CHECK_THAT(log.await(text("rank 0 of {} has waited", size_at(venue))), contains("for rank 1."));
    CHECK_THAT(log.await(text("rank 2 of {} has waited", size_at(venue))), contains("for rank 1,"));
    meetings[venue].try_emplace(1, venues[venue].options(1, size_at(venue)));
    std::vector<Outcome> outcomes;
    for (auto& [rank, thread] : meetings[venue]) outcomes.push_back(thread.outcome());
    require_one_meeting(outcomes);
  }
  CHECK(venues[2].key_count() == 0);
}

TEST_CASE("processes meet") {
  const Venue venue(GENERATE("tcp", "local", "file", "redis"));
  std::deque<Child> children;
  for (int rank = 4; rank >= 0; --rank) {
    children.emplace_back([&] {
      const Outcome outcome = try_to_meet(venue.options(rank, 5));
      return outcome.meeting && outcome.meeting->peers.at(3).member.facts.of_rank == facts_of(3)
                 ? 0
                 : 1;
    });
  }
  for (Child& child : children) CHECK(child.wait() == 0);
}

TEST_CASE("the keys of a job killed in start-up are not taken for the next one's") {
  const Venue venue(GENERATE("file", "redis"));
  const int dead_size = GENERATE(3, 4, 6);
  {
    JoinOptions dead = venue.options(0, dead_size);
    std::deque<Child> children;
    for (; dead.rank < dead_size - 1; ++dead.rank) {
      children.emplace_back([&] { return try_to_meet(dead, 99).error.status; });
    }
    venue.wait_for_keys(dead_size + 1);  // with both announcements
  }
  Rank one(venue.options(1, 4));
  Rank three(venue.options(3, 4));
  std::this_thread::sleep_for(50ms);
  Rank zero(venue.options(0, 4));
  Rank two(venue.options(2, 4));
  require_one_meeting({zero.outcome(), one.outcome(), two.outcome(), three.outcome()});
  CHECK(venue.key_count() == 0);
}

TEST_CASE("a rank that is restarted while the others wait takes its own place") {
  const Venue venue("file");
  std::optional<Child> first_try(std::in_place,
                                 [&] { return try_to_meet(venue.options(1, 3), 99).error.status; });
  Rank zero(venue.options(0, 3));
  venue.wait_for_keys(4);
  std::this_thread::sleep_for(300ms);  // for rank 0 to read its entry
  first_try.reset();
  Rank one(venue.options(1, 3));
  std::this_thread::sleep_for(1s);  // for its entry to replace the dead one
  Rank two(venue.options(2, 3));
  require_one_meeting({zero.outcome(), one.outcome(), two.outcome()});
}

TEST_CASE("a rank beyond rank 0's size warns of both sizes while it waits") {
  const Venue venue("file");
  const CapturedLog log;
  JoinOptions left_out = venue.options(4, 8);
  left_out.timeout = 4s;
  Rank zero(venue.options(0, 4));
  venue.wait_for_keys(3);
  CHECK(try_to_meet(left_out).error.status == CONVOKE_ERROR_TIMEOUT);
  zero.abort();
  zero.outcome();
  REQUIRE_FALSE(log.lines.empty());
  CHECK_THAT(log.lines[0], contains("rank 4 has a size of 8, but rank 0 has a size of 4"));
}

TEST_CASE("a dead job's keys do not hide that rank 0 is the one missing") {
  const Venue venue("file");
  {
    const Child dead([&] { return try_to_meet(venue.options(0, 3)).error.status; });
    venue.wait_for_keys(3);
  }
  const Outcome outcome = try_to_meet(with_timeout(venue.options(1, GENERATE(3, 4)), 100ms));
  require_error(outcome, CONVOKE_ERROR_TIMEOUT, "rank 0 never arrived");
  CHECK(outcome.error.ranks_at_fault == std::vector{0});
}

TEST_CASE("every waiting rank learns which ranks never arrived, and the store can be used again") {
  const std::string kind = EVERY_STORE;
  CAPTURE(kind);
  const Venue venue(kind);
  std::vector<JoinOptions> ranks = {venue.options(0, 5), venue.options(2, 5), venue.options(3, 5)};
  ranks[kind == "local" || kind == "redis" ? 0 : 1].timeout = 1s;  // rank 0's, or another's
  for (const Outcome& outcome : meet_on_threads(ranks)) {
    require_error(outcome, CONVOKE_ERROR_TIMEOUT, "rank 1, rank 4 never arrived");
    CHECK(outcome.error.ranks_at_fault == std::vector{1, 4});
  }
  if (kind != "tcp" && kind != "local" && kind != "ticket") CHECK(venue.key_count() == 0);
  require_one_meeting(meet_on_threads(venue.everyone(5)));
}

TEST_CASE("a missing rank 0 is named") {
  const Venue venue(EVERY_STORE);
  const Outcome outcome = try_to_meet(with_timeout(venue.options(1, 2), 500ms));
  require_error(outcome, CONVOKE_ERROR_TIMEOUT, "rank 0 never arrived");
  CHECK(outcome.error.ranks_at_fault == std::vector{0});
}

TEST_CASE("a duplicate rank is named on every rank") {
  const Venue venue(GENERATE("tcp", "file", "minimal"));
  for (const Outcome& outcome :
       meet_on_threads({venue.options(0, 3), venue.options(1, 3), venue.options(1, 3)})) {
    require_error(outcome, CONVOKE_ERROR_MISMATCH, "rank 1 is a duplicate");
    CHECK(outcome.error.ranks_at_fault == std::vector{1});
  }
}

TEST_CASE("two ranks 0 of a store that outlives them both fail") {
  const Venue venue(GENERATE("file", "minimal"));
  for (const Outcome& outcome : meet_on_threads({venue.options(0, 2), venue.options(0, 2)})) {
    require_error(outcome, CONVOKE_ERROR_MISMATCH, "rank 0 is a duplicate");
  }
}

TEST_CASE("sizes that disagree are named on every rank") {
  const Venue venue(EVERY_STORE);
  const int odd_size = GENERATE(2, 7);
  for (const Outcome& outcome :
       meet_on_threads({venue.options(0, 3), venue.options(1, odd_size), venue.options(2, 3)})) {
    require_error(outcome, CONVOKE_ERROR_MISMATCH,
                  text("rank 1 has a size of {}, but rank 0 has a size of 3", odd_size));
  }
}

TEST_CASE("a rank with the wrong secret is turned away, and the meeting goes on") {
  const std::string kind = GENERATE("tcp", "local", "file", "custom");
  const auto [served, offered] = GENERATE(
      table<std::string, std::string>({{"hunter2", "hunter3"}, {"hunter2", ""}, {"", "hunter3"}}));
  CAPTURE(kind, served, offered);
  const Venue venue(kind);
  std::vector<JoinOptions> ranks = venue.everyone(2);
  ranks[0].secret = served;
  ranks[1].secret = offered;
  SharedLog log;

  Rank zero(ranks[0]);
  const Outcome refused = try_to_meet(ranks[1]);
  require_error(refused, CONVOKE_ERROR_MISMATCH, "CONVOKE_SECRET");
  CHECK_THAT(refused.error.message, !contains("hunter"));
  CHECK_THAT(log.await("the "),
             contains("turned away") && contains("CONVOKE_SECRET") && !contains("hunter"));

  ranks[1].secret = served;
  const Outcome one = try_to_meet(ranks[1]);
  require_one_meeting({zero.outcome(), one});
  if (kind == "file" || kind == "custom") CHECK(venue.key_count() == 0);
}

TEST_CASE("jobs with different names share a store at the same time") {
  const Venue venue(EVERY_STORE);
  std::map<std::string, std::map<int, Rank>> jobs;
  // Each job's rank 1 is there while only the other's rank 0 is.
  for (const auto& [name, rank] : {std::pair("a", 0), {"b", 1}, {"b", 0}, {"a", 1}}) {
    JoinOptions options = venue.options(rank, 2);
    options.job = name;
    jobs[name].try_emplace(rank, options);
    std::this_thread::sleep_for(30ms);
  }
  for (auto& [name, ranks] : jobs)
    require_one_meeting({ranks.at(0).outcome(), ranks.at(1).outcome()});
  CHECK(jobs["a"].at(0).outcome().meeting->job != jobs["b"].at(0).outcome().meeting->job);
}

TEST_CASE("the job's key never lies in a store") {
  const Venue venue("custom");
  const std::vector<Outcome> outcomes = meet_on_threads(venue.everyone(5));
  require_one_meeting(outcomes);
  CHECK_THAT(venue.everything_written(), contains(facts_of(3)));
  CHECK(venue.everything_written().find(outcomes[0].meeting->key) == std::string::npos);
}

TEST_CASE("ranks of different wire versions refuse each other") {
  using namespace rendezvous;
  const Venue venue("custom");
  BlockingStore store(venue.options(0, 2));

  SECTION("as a participant") {
    const Announcement announcement = {std::string(16, 'j'), 999, 2};
    const Keys keys(announcement.id);
    store.set(Keys::public_announcement(), serialize(announcement));
    Rank one(venue.options(1, 2));
    store.set(keys.result(),
              encode_message(decode_complaint(store.get(keys.complaint()).value_or(""))));
    require_error(one.outcome(), CONVOKE_ERROR_MISMATCH, "but rank 0 speaks 999");
  }
  SECTION("as the coordinator") {
    Rank zero(venue.options(0, 2));
    const Keys keys(
        Announcement::decode(store.get(Keys::public_announcement())).value_or(Announcement()).id);
    const Error complaint(CONVOKE_ERROR_MISMATCH, "rank 1 speaks wire version 1", {1});
    store.set(keys.complaint(), encode_complaint(complaint));
    CHECK(store.get(keys.result()) == encode_message(complaint));
    const Outcome one = try_to_meet(venue.options(1, 2));
    require_one_meeting({zero.outcome(), one});
  }
}

TEST_CASE("a stop request ends a wait that has no deadline") {
  const Venue venue(EVERY_STORE);
  Rank rank(with_timeout(venue.options(GENERATE(0, 1), 2), kForever));
  std::this_thread::sleep_for(10ms);
  rank.abort();
  require_error(rank.outcome(), CONVOKE_ERROR_ABORTED, "aborted");
}

TEST_CASE("the other ranks learn of an abort") {
  const Venue venue(GENERATE("file", "redis", "custom"));
  const int quitter = GENERATE(0, 1);
  std::deque<Rank> ranks;
  for (int rank = 0; rank < 3; ++rank) ranks.emplace_back(venue.options(rank, 4));
  venue.wait_for_keys(5);

  ranks[quitter].abort();
  for (int rank = 0; rank < 3; ++rank) {
    require_error(ranks[rank].outcome(), CONVOKE_ERROR_ABORTED,
                  rank == quitter ? "this rank aborted" : text("rank {} aborted", quitter));
  }
  require_one_meeting(meet_on_threads(venue.everyone(4)));
}

TEST_CASE("addresses past the limit are refused") {
  const Venue venue("file");
  const Member huge = {.facts = {std::string(network::kLargestEntry, 'x')}};
  CHECK_THROWS_WITH(meet(venue.options(1, 2), huge, {}, kNever, {}),
                    contains("the limit is 65536"));
}

TEST_CASE("many ranks meet, and each logs its store requests") {
  const Venue venue(GENERATE("tcp", "file"));
  // These ranks are threads, so they share one limit on descriptors.
  constexpr rlim_t kDescriptorsOfARank = 16;
  rlimit limit = {};
  REQUIRE(::getrlimit(RLIMIT_NOFILE, &limit) == 0);
  const int size = soaking() ? std::min<rlim_t>(256, limit.rlim_max / kDescriptorsOfARank) : 64;
  const CapturedLog log;
  require_one_meeting(meet_on_threads(venue.everyone(size)));
  CHECK(std::ranges::count_if(log.lines, [&](const std::string& line) {
          return line.starts_with(text("met {} ranks in ", size)) &&
                 line.ends_with(" store requests");
        }) == size);
}

}  // namespace
}  // namespace convoke::test
