// Random programs against the plain reference. `test_abi "random*" -c "seed 7"` repeats one.
#include <array>
#include <deque>
#include <list>
#include <numeric>

#include "algorithms/algorithm.hpp"
#include "support.hpp"

namespace convoke::test {
namespace {

constexpr int kSteps = 60;

// One rank's share of a call.
struct Step {
  std::function<convoke_status(const convoke_options*)> issue;
  std::function<void()> verify;
  bool may_block;
};

struct Group {
  std::vector<int> world_ranks;
  Ranks ranks;
};

// Every rank takes its steps in one global order, so a call that blocks cannot deadlock.
class Program {
 public:
  explicit Program(uint64_t seed) : random_(seed) {
    add_world();
    for (size_t more = random_.below(4); more > 0; --more) add_subgroup();
    for (int step = 0; step < kSteps; ++step) {
      Group& group = groups_[random_.one_in(2) ? 0 : random_.below(groups_.size())];
      random_.one_in(5) ? add_message(group) : add_collective(group);
    }
  }

  void run() {
    const uint64_t seed = random_.bits();
    in_threads(static_cast<int>(steps_.size()), [&](int rank) {
      Random random(seed + rank);
      run_rank(steps_[rank], random);
    });
  }

 private:
  void add_world() {
    const int size = 1 + static_cast<int>(random_.below(8));
    const char* transports = random_.pick(std::array{"shm", "tcp"});
    std::vector<int> everyone(size);
    std::iota(everyone.begin(), everyone.end(), 0);
    groups_.push_back({everyone, Ranks(size, {{"transports", transports}})});
    steps_.resize(size);
  }

  void add_subgroup() {
    Group& parent = groups_[random_.below(groups_.size())];
    std::vector<int> members = random_.permutation(parent.ranks.size());
    members.resize(1 + random_.below(members.size()));
    Ranks ranks = parent.ranks.subgroup(members, random_.below(2));
    for (int& member : members) member = parent.world_ranks[member];
    groups_.push_back({members, std::move(ranks)});
  }

  // As often tiny as large.
  size_t random_count(convoke_dtype dtype) {
    return random_.below(size_t{2} << random_.below(18)) / convoke_dtype_size(dtype);
  }

  std::string random_algorithm(Operation operation, bool exact) {
    std::vector<std::string_view> names = {""};
    for (const Algorithm& algorithm : all_algorithms()) {
      if (algorithm.operation == operation && (algorithm.in_rank_order || !exact)) {
        names.push_back(algorithm.name);
      }
    }
    return std::string(random_.pick(names));
  }

  void add_collective(Group& group) {
    Arguments arguments{.operation = random_.pick(all_collectives()),
                        .dtype = random_.pick(all_types()),
                        .root = static_cast<int>(random_.below(group.ranks.size())),
                        .in_place = random_.one_in(2),
                        .rounding = random_.one_in(4)};
    do {
      arguments.op = random_.pick(all_operators());
    } while (!has_operator(arguments.dtype, arguments.op));
    arguments.count = random_count(arguments.dtype);
    arguments.flags = arguments.rounding ? CONVOKE_OPTION_EXACT : 0;
    arguments.algorithm = random_algorithm(arguments.operation, arguments.rounding);

    Collective* call = &collectives_.emplace_back(arguments, group.ranks.size(), random_);
    for (int rank = 0; rank < group.ranks.size(); ++rank) {
      steps_[group.world_ranks[rank]].push_back(
          {[call, comm = group.ranks[rank]](auto* options) { return call->issue(comm, options); },
           [call, rank] { call->verify(rank); }, true});
    }
  }

  void add_message(Group& group) {
    const int from = static_cast<int>(random_.below(group.ranks.size()));
    const int to = static_cast<int>(random_.below(group.ranks.size()));
    const int tag = static_cast<int>(random_.below(3));
    const int wanted_tag = random_.one_in(3) ? CONVOKE_ANY_TAG : tag;
    const convoke_dtype dtype = random_.pick(all_types());
    const size_t count = random_count(dtype);
    const Bytes* sent = &buffers_.emplace_back(random_.bytes(count * convoke_dtype_size(dtype)));
    Bytes* received = &buffers_.emplace_back(sent->size());

    const auto send = [=, comm = group.ranks[from]](auto* options) {
      return convoke_send(comm, sent->data(), count, dtype, to, tag, options);
    };
    const auto receive = [=, comm = group.ranks[to]](auto* options) {
      return convoke_recv(comm, received->data(), count, dtype, from, wanted_tag, nullptr, options);
    };
    steps_[group.world_ranks[from]].push_back({send, [] {}, from != to});
    steps_[group.world_ranks[to]].push_back(
        {receive, [=] { expect(*received == *sent, "a message arrived changed"); }, true});
  }

  // Ranks differ in which calls they make asynchronously, and in when they wait for them.
  static void run_rank(const std::vector<Step>& steps, Random& random) {
    struct InFlight {
      const Step* step;
      Request request;
    };
    std::list<InFlight> in_flight;
    const auto finish_one = [&] {
      const auto chosen = std::next(in_flight.begin(), random.below(in_flight.size()));
      ok(chosen->request.wait());
      chosen->step->verify();
      in_flight.erase(chosen);
    };
    const size_t odds_of_waiting = 2 << random.below(5);
    for (const Step& step : steps) {
      if (step.may_block && random.one_in(odds_of_waiting)) {
        ok(step.issue(nullptr));
        step.verify();
      } else {
        in_flight.emplace_back().step = &step;
        ok(step.issue(&in_flight.back().request.options));
      }
      if (step.may_block && !in_flight.empty() && random.one_in(odds_of_waiting)) finish_one();
    }
    while (!in_flight.empty()) finish_one();
  }

  Random random_;
  std::deque<Collective> collectives_;
  std::deque<Bytes> buffers_;
  std::deque<Group> groups_;
  std::vector<std::vector<Step>> steps_;  // by rank in the world
};

TEST_CASE("random programs get the reference's results") {
  for (int seed = 1; seed <= sample_size({.sanitized = 10, .usual = 40, .soak = 2000}); ++seed) {
    DYNAMIC_SECTION("seed " << seed) { CHECK_NOTHROW(Program(seed).run()); }
  }
}

}  // namespace
}  // namespace convoke::test
