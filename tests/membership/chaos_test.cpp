// Ranks shrink whenever their group fails, while faults strike between any two events.
#include <cstdlib>

#include "scenario.hpp"

namespace convoke::simulation {
namespace {

enum class Faults { crashes, crashes_and_stops, partitions, all, firewalls };

class ChaosRun {
 public:
  ChaosRun(uint64_t seed, Faults faults)
      : faults_(faults),
        hosts_((faults == Faults::firewalls ? 2 : 1) + static_cast<int>(seed / 16 % 8)),
        cluster_(options(seed)),
        ranks_(cluster_.size(), {{kWorld, cluster_.everyone()}}) {
    for (const MemberId member : cluster_.everyone()) watch(member);
  }

  // Returns the first property that does not hold, or nothing.
  std::string check() {
    shrink_soon(anyone());
    if (faults_ == Faults::firewalls) cluster_.reject(some_hosts());
    for (uint64_t left = 1 + cluster_.random(8); left > 0; --left) {
      wait_at_random();
      strike();
    }
    wait_at_random();
    cluster_.heal();
    for (const MemberId member : cluster_.everyone()) cluster_.resume(member);
    cluster_.run_for(100ms);

    const Time end = cluster_.now() + 30s;
    while (!is_settled() && cluster_.now() < end) cluster_.run_for(100ms);
    if (!is_settled()) violate("the survivors never settled in a healthy group");
    if (!cluster_.contracts_kept()) violate("an observer was told something twice");
    return violation_;
  }

 private:
  struct Rank {
    Survivors group;
    bool busy = false;
    bool out = false;
  };

  int host_of(MemberId member) const { return member % hosts_; }

  Options options(uint64_t seed) const {
    std::mt19937_64 random(seed);
    const bool one_way = seed / 4 % 4 == 0;
    return {.size = 2 + static_cast<int>(random() % (random() % 8 == 0 ? 15 : 6)),
            .seed = seed,
            .peer_timeout = 2s,
            .longest_delay = random() % 4 == 0 ? 10ms : 300us,
            .can_dial = [=](int from, int to) { return !one_way || from > to; },
            .host_of = [this](MemberId member) { return host_of(member); }};
  }

  void violate(const std::string& what) {
    if (violation_.empty()) violation_ = what;
  }

  // Either a number of events, to land inside an exchange, or a time, to land near a time-out.
  void wait_at_random() {
    if (cluster_.random(3) == 0) return cluster_.run_for(cluster_.random(3s));
    const Time end = cluster_.now() + 3s;
    uint64_t steps = cluster_.random(40 * cluster_.size());
    while (steps > 0 && cluster_.step(end)) --steps;
  }

  MemberId anyone() { return static_cast<MemberId>(cluster_.random(cluster_.size())); }

  void strike() {
    const MemberId victim = anyone();
    const uint64_t first = faults_ == Faults::partitions ? 2 : 0;
    const uint64_t end = faults_ == Faults::crashes             ? 2
                         : faults_ == Faults::crashes_and_stops ? 4
                         : faults_ == Faults::firewalls         ? 11
                                                                : 8;
    switch (first + cluster_.random(end - first)) {
      case 0:
        return cluster_.kill(victim);
      case 1:
        return cluster_.schedule(victim, 0ms, [=, this] { cluster_.leave(victim); });
      case 2:
        return cluster_.stop(victim);
      case 3:
        return cluster_.resume(victim);
      case 4:
        return cluster_.heal();
      case 5:
        return cluster_.reset_link(victim, anyone());
      case 6:
      case 7:
        return cluster_.partition(some_hosts());
      default:
        return cluster_.reject(some_hosts());
    }
  }

  // The members of some hosts, and not of all if there are several.
  Ranks some_hosts() {
    const uint64_t chosen =
        1 + cluster_.random(std::max((1U << std::min(hosts_, cluster_.size())) - 2, 1U));
    Ranks side = cluster_.everyone();
    std::erase_if(side, [&](int member) { return (chosen >> host_of(member) & 1) == 0; });
    return side;
  }

  // As a communicator that always needs every peer would.
  void watch(MemberId member) {
    const GroupId id = ranks_[member].group.id;
    Observer& observer = cluster_.observer(member, id);
    observer.after_failure = [=, this] { shrink_soon(member); };
    observer.after_departure = [=, this](int rank) {
      cluster_[member].report(id, {FailureReport::Kind::closed, receive(), {rank}});
    };
    if (observer.failure) shrink_soon(member);
    for (const auto& [rank, orderly] : observer.departures) observer.after_departure(rank);
  }

  void shrink_soon(MemberId member) {
    if (std::exchange(ranks_[member].busy, true)) return;
    const Duration delay = cluster_.random(cluster_.random(8) == 0 ? 800ms : 2ms);
    const Duration timeout = cluster_.random(8) == 0 ? cluster_.random(1s) : 600s;
    cluster_.schedule(member, delay, [=, this] {
      cluster_.shrink(member, ranks_[member].group.id, {}, timeout,
                      [=, this] { on_shrunk(member); });
    });
  }

  void on_shrunk(MemberId member) {
    Rank& rank = ranks_[member];
    const GroupId parent = rank.group.id;
    const ShrinkResult result = *cluster_.observer(member, parent).shrunk;
    rank.busy = false;
    if (const auto* survivors = std::get_if<Survivors>(&result)) {
      check_agreement(member, parent, *survivors);
      rank.group = *survivors;
      cluster_.open(member, survivors->id, survivors->members);
      cluster_[member].close_group(parent);
      return watch(member);
    }
    const auto& error = std::get<Error>(result);
    if (error.status == CONVOKE_ERROR_TIMEOUT) return shrink_soon(member);
    if (error.status != CONVOKE_ERROR_EXCLUDED) violate("unexpected error: " + error.message);
    const bool was_dropped = error.message.find("was dropped") != std::string::npos;
    if (faults_ == Faults::crashes && (was_dropped || has_quorum(rank.group.members))) {
      violate("a healthy rank was excluded: " + error.message);
    }
    rank.out = true;
    cluster_.schedule(member, cluster_.random(1s), [=, this] {
      cluster_.random(2) == 0 ? cluster_.leave(member) : cluster_[member].close_group(parent);
    });
  }

  // A death that none of the living can confirm counts against their majority.
  bool has_quorum(const Ranks& members) const {
    Ranks living = members;
    std::erase_if(living, [&](int rank) { return !cluster_.is_alive(rank) || ranks_[rank].out; });
    Ranks doubtful = members;
    std::erase_if(doubtful, [&](int rank) {
      const auto confirms = [&](int witness) { return cluster_.can_confirm_end(witness, rank); };
      return cluster_.is_alive(rank) || ranks_[rank].out ||
             std::any_of(living.begin(), living.end(), confirms);
    });
    return living.size() > doubtful.size() ||
           (living.size() == doubtful.size() && living < doubtful);
  }

  // A group whose members have all died or given up holds nobody back.
  void check_agreement(MemberId member, GroupId parent, const Survivors& survivors) {
    if (!std::binary_search(survivors.members.begin(), survivors.members.end(), member)) {
      violate("a rank got a group that does not hold it");
    }
    for (const Survivors& earlier : successors_[parent]) {
      if (earlier.id == survivors.id && earlier.members == survivors.members) return;
      for (const MemberId other : earlier.members) {
        if (!cluster_.is_alive(other) || ranks_[other].out) continue;
        violate(text("member {} founded a second group beside that of member {}", member, other));
      }
    }
    successors_[parent].push_back(survivors);
  }

  bool is_settled() {
    std::set<GroupId> groups;
    for (const MemberId member : cluster_.everyone()) {
      const Rank& rank = ranks_[member];
      if (!cluster_.is_alive(member) || rank.out) continue;
      if (rank.busy) return false;
      for (const MemberId peer : rank.group.members) {
        if (!cluster_.is_alive(peer) || ranks_[peer].out) return false;
      }
      groups.insert(rank.group.id);
    }
    return groups.size() <= 1;
  }

  Faults faults_;
  int hosts_;
  Cluster cluster_;
  std::vector<Rank> ranks_;
  std::map<GroupId, std::vector<Survivors>> successors_;
  std::string violation_;
};

TEST_CASE("no two groups disagree, and the survivors settle", "[chaos]") {
  const uint64_t seeds = sample_size({.sanitized = 1000, .usual = 10000, .soak = 100000});
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    const std::string violation = ChaosRun(seed, static_cast<Faults>(seed % 4)).check();
    INFO("seed " << seed << ": " << violation);
    CHECK(violation.empty());
  }
}

TEST_CASE("a firewall that answers with resets never leaves two groups", "[chaos]") {
  const uint64_t seeds = sample_size({.sanitized = 500, .usual = 10000, .soak = 100000});
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    const std::string violation = ChaosRun(seed, Faults::firewalls).check();
    INFO("seed " << seed << ": " << violation);
    CHECK(violation.empty());
  }
}

}  // namespace
}  // namespace convoke::simulation
