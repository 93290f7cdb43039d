// Finds the interface, or the link between two, that is dead, lossy or slow.
#include <algorithm>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "status/suspects.hpp"

namespace convoke::status {
namespace {

constexpr double kTimesSlower = 4;

// An interface that carries this many times the others' traffic fills up first even if it is
// healthy. It can be called slow only if the others have been backlogged for some seconds too.
constexpr double kBusiest = 1.5;
constexpr double kLeastBackloggedSeconds = 2;

// The schedulers move traffic off a rail that is slower than its host's others, so it is seldom
// backlogged. It counts as avoided if it has under this part of its usual share.
constexpr double kAvoided = 0.4;
constexpr double kSecondsToSettle = 4;  // for the schedulers, whose first measurements are rough
constexpr double kLeastBackloggedSecondsIfAvoided = 0.5;

constexpr double kLeastLoss = 0.01;
constexpr double kTimesLossier = 8;
constexpr double kFewestLostSegments = 8;

std::string describe(const Suspect& suspect) {
  const auto name = [](const Interface& interface) {
    return parse::printable(text("{} of {}", interface.name, interface.host_name));
  };
  if (!suspect.is_pair()) return "interface " + name(suspect.interface);
  return text("the link between {} and {}", name(suspect.interface), name(suspect.peer));
}

std::string describe_rate(double bytes_per_second) {
  const double megabits = 8 * bytes_per_second / 1e6;
  return megabits < 1000 ? text("{:.1f} Mbit/s", megabits) : text("{:.1f} Gbit/s", megabits / 1000);
}

// Keeps the worst suspect. In a tie a pair wins over one of its ends, since either end may be at
// fault.
class Worst {
 public:
  void consider(const Suspect& suspect, double badness, Verdict verdict) {
    constexpr double kRounding = 1.001;
    if (suspect.is_pair()) badness *= kRounding;
    if (badness <= badness_) return;
    badness_ = badness;
    verdict.interface = suspect.interface;
    verdict.peer_interface = suspect.peer;
    verdict_ = std::move(verdict);
  }

  const std::optional<Verdict>& verdict() const { return verdict_; }

 private:
  double badness_ = 0;
  std::optional<Verdict> verdict_;
};

class LinkAnalysis {
 public:
  explicit LinkAnalysis(const Report& report)
      : table_(report), waiting_(report.typical_waiting_share()) {
    for (const auto& [suspect, measured] : suspects_.all()) {
      if (suspects_.others(suspect).paths < 1) continue;
      if (!suspect.is_pair() && table_.seconds >= kSecondsToSettle)
        look_for_avoidance(suspect, measured);
      for (const Direction direction : {kOut, kIn}) {
        if (waiting_ >= kLeastLostShare / 2) look_for_loss(suspect, measured.loads[direction]);
        if (waiting_ >= kLeastLostShare) look_for_backlog(suspect, measured, direction);
      }
    }
  }

  // In order of cause and effect: loss also makes a path slow, and an avoided rail overloads the
  // others.
  std::optional<Verdict> verdict() const {
    if (lossiest_.verdict()) return lossiest_.verdict();
    return most_avoided_.verdict() ? most_avoided_.verdict() : slowest_.verdict();
  }

 private:
  void look_for_loss(const Suspect& suspect, const Load& load) {
    const Load others = suspects_.others(suspect);
    const double usual =
        (others.lost_segments + 1 / table_.seconds) / std::max(others.segments, 1.0);
    const double loss = load.lost_segments / std::max(load.segments, 1.0);
    if (loss < std::max(kLeastLoss, kTimesLossier * usual) ||
        load.lost_segments * table_.seconds < kFewestLostSegments) {
      return;
    }
    const std::string fault = text("loses packets: {:.1f}% are sent again", 100 * loss);
    lossiest_.consider(suspect, loss / usual, blame(CONVOKE_HEALTH_LOSSY_LINK, suspect, fault, 1));
  }

  void look_for_backlog(const Suspect& suspect, const SuspectLoad& measured, Direction direction) {
    const double held_up = measured.held_up[direction];
    if (held_up < least_lost_share(table_.seconds)) return;
    const double relative_load = suspects_.relative_load(suspect, direction);
    if (relative_load > kBusiest &&
        suspects_.others(suspect).backlogged * table_.seconds < kLeastBackloggedSeconds)
      return;
    const double rate = measured.loads[direction].rate_in(measured.loads[direction].held_up);
    const double times_slower = usual_rate(suspect) / rate / relative_load;
    if (times_slower >= kTimesSlower)
      slowest_.consider(suspect, times_slower, blame_for_rate(suspect, rate, held_up));
  }

  // Both directions must be avoided, since a slow reader can make one direction look slow.
  void look_for_avoidance(const Suspect& suspect, const SuspectLoad& measured) {
    const Load load = measured.both_ways();
    if (std::max(suspects_.use(suspect, kOut), suspects_.use(suspect, kIn)) > kAvoided ||
        load.backlogged * table_.seconds < kLeastBackloggedSecondsIfAvoided) {
      return;
    }
    const double rate = load.rate_in(load.backlogged);
    const double times_slower = usual_rate(suspect) / rate;
    if (times_slower >= kTimesSlower)
      most_avoided_.consider(suspect, times_slower, blame_for_rate(suspect, rate, 1));
  }

  // Backlog is sampled, so paths in which none was seen may still have had almost one interval's
  // worth.
  double usual_rate(const Suspect& suspect) const {
    const Load others = suspects_.others(suspect);
    return others.rate_in(others.backlogged +
                          seconds_in(network::PathMeters::kSampleInterval) / table_.seconds);
  }

  Verdict blame_for_rate(const Suspect& suspect, double rate, double most_lost) const {
    const std::string fault = text("is slow: it moves {} on a path where others move {}",
                                   describe_rate(rate), describe_rate(usual_rate(suspect)));
    return blame(CONVOKE_HEALTH_SLOW_LINK, suspect, fault, most_lost);
  }

  // A bad rail is charged only its share of the waiting, if its host has several.
  Verdict blame(convoke_health health, const Suspect& suspect, const std::string& fault,
                double most_lost) const {
    const auto count = table_.interface_counts.find(suspect.interface.host_name);
    const double rails = count != table_.interface_counts.end() ? count->second : 1;
    return {health,
            text("{} {}, and the ranks wait {} of their time", describe(suspect), fault,
                 percent(waiting_)),
            std::min(waiting_, most_lost) / rails};
  }

  const PathTable table_;
  const Suspects suspects_{table_};
  const double waiting_;
  Worst lossiest_;
  Worst most_avoided_;
  Worst slowest_;
};

}  // namespace

std::optional<Verdict> find_dead_link(const Report& report) {
  const PathTable table(report);
  const Suspects suspects(table);
  Worst worst;
  for (const auto& [suspect, measured] : suspects.all()) {
    if (measured.lost_paths == 0) continue;
    const char* fault = measured.is_down ? " is down" : " is dead: nothing gets through";
    worst.consider(suspect, measured.lost_paths + (measured.is_down ? table.paths.size() : 0),
                   {CONVOKE_HEALTH_DEAD_LINK, describe(suspect) + fault});
  }
  return worst.verdict();
}

std::optional<Verdict> find_bad_link(const Report& report) {
  return LinkAnalysis(report).verdict();
}

}  // namespace convoke::status
