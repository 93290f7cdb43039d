// Ranks finish an agreement whose allreduces got part of the way, and make more, while faults
// strike.
#include "scenario.hpp"

namespace convoke::simulation {
namespace {

constexpr size_t kAgreements = 3;

class AgreementRun {
 public:
  explicit AgreementRun(uint64_t seed)
      : only_crashes_(seed % 2 == 0),
        cluster_({.size = 2 + static_cast<int>(seed / 2 % 6), .seed = seed, .peer_timeout = 2s}),
        ranks_(cluster_.size()) {}

  void check() {
    cluster_[anyone()].announce(kWorld, abort_by(0));
    begin_after_allreduces();
    for (uint64_t left = cluster_.random(4); left > 0; --left) {
      const Time end = cluster_.now() + 2s;
      uint64_t steps = cluster_.random(60 * cluster_.size());
      while (steps > 0 && cluster_.step(end)) --steps;
      strike();
    }
    cluster_.run_for(cluster_.random(3s));
    cluster_.heal();
    for (const MemberId member : cluster_.everyone()) cluster_.resume(member);
    REQUIRE(cluster_.run_until([&] { return is_over(); }, 60s));
    for (size_t index = 0; index < kAgreements; ++index) check_answers(index);
  }

 private:
  struct Rank {
    std::vector<bool> passed;
    std::vector<bool> answers;
    bool excluded = false;
  };

  MemberId anyone() { return static_cast<MemberId>(cluster_.random(cluster_.size())); }
  bool mostly() { return cluster_.random(2 * cluster_.size()) != 0; }

  // Either some ranks finished the first allreduce, or all did and some finished the second.
  void begin_after_allreduces() {
    bool minimum = true;
    for (Rank& rank : ranks_) {
      rank.passed = {mostly()};
      minimum = minimum && rank.passed[0];
    }
    const uint64_t fewest = cluster_.random(2);
    for (const MemberId member : cluster_.everyone()) {
      const uint64_t allreduces = fewest + cluster_.random(2);
      if (allreduces == 2) {
        on_answer(member, minimum);
      } else {
        call_soon(member, allreduces == 1 ? minimum : bool{ranks_[member].passed[0]});
      }
    }
  }

  void strike() {
    switch (cluster_.random(only_crashes_ ? 1 : 3)) {
      case 0:
        return cluster_.kill(anyone());
      case 1:
        return cluster_.stop(anyone());
      default:
        Ranks side = cluster_.everyone();
        std::erase_if(side, [&](int) { return cluster_.random(2) == 0; });
        return cluster_.partition(side);
    }
  }

  void call_soon(MemberId member, bool ok) {
    cluster_.schedule(member, cluster_.random(mostly() ? 2ms : 800ms), [=, this] {
      cluster_.observer(member).agreements.under_way = true;
      const Time deadline = cluster_.now() + (mostly() ? 600s : cluster_.random(1s));
      cluster_[member].agree(kWorld, ok, deadline, [=, this](const auto& result) {
        const auto* error = std::get_if<Error>(&result);
        if (error == nullptr) return on_answer(member, std::get<bool>(result));
        if (error->status == CONVOKE_ERROR_TIMEOUT) return call_soon(member, ok);
        CHECK(error->status == CONVOKE_ERROR_EXCLUDED);
        if (only_crashes_) CHECK(error->message.find("was dropped") == std::string::npos);
        ranks_[member].excluded = true;
        cluster_.schedule(member, cluster_.random(1s), [=, this] { cluster_.leave(member); });
      });
    });
  }

  void on_answer(MemberId member, bool answer) {
    Rank& rank = ranks_[member];
    rank.answers.push_back(answer);
    cluster_.observer(member).agreements = {rank.answers.size(), answer};
    if (rank.answers.size() == kAgreements) return;
    rank.passed.push_back(mostly());
    call_soon(member, rank.passed.back());
  }

  bool is_over() {
    return std::ranges::all_of(cluster_.everyone(), [&](MemberId member) {
      const Rank& rank = ranks_[member];
      return !cluster_.is_alive(member) || rank.excluded || rank.answers.size() == kAgreements;
    });
  }

  // A side that was cut off cannot know what ranks decided before all of them died, so with such
  // faults only the living are compared. consensus.hpp has that limit.
  void check_answers(size_t index) {
    std::set<bool> answers;
    for (const MemberId member : cluster_.everyone()) {
      const Rank& rank = ranks_[member];
      if (rank.answers.size() <= index) continue;
      if (only_crashes_ || cluster_.is_alive(member)) answers.insert(rank.answers[index]);
      CHECK((rank.passed[index] || !rank.answers[index]));
    }
    CHECK(answers.size() <= 1);
    const auto passed_no = [&](const Rank& rank) {
      return rank.passed.size() > index && !rank.passed[index];
    };
    if (answers.contains(false)) CHECK(std::ranges::any_of(ranks_, passed_no));
  }

  bool only_crashes_;
  Cluster cluster_;
  std::vector<Rank> ranks_;
};

TEST_CASE("every rank gets the same answer, which is ok only if all of them said so", "[chaos]") {
  const uint64_t seeds = sample_size({.sanitized = 300, .usual = 3000, .soak = 50000});
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    INFO("seed " << seed);
    AgreementRun(seed).check();
  }
}

TEST_CASE("a rank that has its answer gives it to the others while it computes") {
  Cluster cluster({.size = 3});
  cluster.observer(0).agreements = {.finished = 1, .ok = true};
  cluster[1].announce(kWorld, abort_by(1));
  std::optional<bool> answer;
  cluster[1].agree(kWorld, true, kNever,
                   [&](const auto& result) { answer = std::get<bool>(result); });
  REQUIRE(cluster.run_until([&] { return answer.has_value(); }, 10ms));
  CHECK(*answer);
}

}  // namespace
}  // namespace convoke::simulation
