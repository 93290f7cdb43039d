// A bad interface spoils a path of every host that talks to it. So each interface, and each pair of
// them, is a suspect. The one at fault is that whose paths are worst beside all the others.
#include <algorithm>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "status/path_table.hpp"

namespace convoke::status {
namespace {

constexpr double kTimesSlower = 4;

// An interface that carries this much more than others is the first to fill up. Whether it is also
// slow cannot be told, unless the others have been full for some seconds too.
constexpr double kBusiest = 1.5;
constexpr double kSecondsOfEvidence = 2;

constexpr double kLeastLoss = 0.01;
constexpr double kTimesLossier = 8;
constexpr double kFewestLostSegments = 8;

struct Suspect {
  Interface interface;
  Interface peer;  // empty unless it is a pair
  std::pair<std::string, bool> network;

  auto operator<=>(const Suspect&) const = default;
};

struct Evidence {
  std::array<Load, 2> loads;              // of its paths out, and in
  std::array<double, 2> backlogged = {};  // the most of any one of them
  size_t lost_paths = 0;
  bool is_down = false;
};

struct Suspects {
  explicit Suspects(const PathTable& table) {
    for (const Path& path : table.paths) {
      networks[path.network] += path.load;
      lost_paths += path.is_lost ? 1 : 0;
      add({path.from, {}, path.network}, 0, path).is_down |= path.is_down;
      if (path.to.name.empty()) continue;
      add({path.to, {}, path.network}, 1, path);
      const auto [first, second] = std::minmax(path.from, path.to);
      add({first, second, path.network}, first == path.from ? 0 : 1, path);
    }
    for (const auto& [suspect, evidence] : all) {
      if (suspect.peer.name.empty()) ++interface_counts[suspect.network];
    }
  }

  Evidence& add(const Suspect& suspect, size_t direction, const Path& path) {
    Evidence& evidence = all[suspect];
    evidence.loads[direction] += path.load;
    evidence.backlogged[direction] = std::max(evidence.backlogged[direction], path.load.backlogged);
    evidence.lost_paths += path.is_lost ? 1 : 0;
    return evidence;
  }

  // How many times the usual traffic the busier end carries, as the root of a gather does. Each of
  // its paths is that much slower with no fault.
  double crowding(const Suspect& suspect, size_t direction) const {
    const double usual = networks.at(suspect.network).bytes / interface_counts.at(suspect.network);
    double bytes = all.at({suspect.interface, {}, suspect.network}).loads[direction].bytes;
    if (!suspect.peer.name.empty()) {
      bytes =
          std::max(bytes, all.at({suspect.peer, {}, suspect.network}).loads[1 - direction].bytes);
    }
    return bytes > usual ? bytes / usual : 1;
  }

  std::map<Suspect, Evidence> all;
  std::map<std::pair<std::string, bool>, Load> networks;
  std::map<std::pair<std::string, bool>, int> interface_counts;
  size_t lost_paths = 0;
};

std::string describe(const Suspect& suspect) {
  const auto name = [](const Interface& interface) {
    return parse::printable(text("{} of {}", interface.name, interface.host_name));
  };
  if (suspect.peer.name.empty()) return "interface " + name(suspect.interface);
  return text("the link between {} and {}", name(suspect.interface), name(suspect.peer));
}

std::string describe_rate(double bytes_per_second) {
  const double megabits = 8 * bytes_per_second / 1e6;
  return megabits < 1000 ? text("{:.1f} Mbit/s", megabits) : text("{:.1f} Gbit/s", megabits / 1000);
}

// Keeps the worst. Where a pair explains as much as one of its ends, either end may be at fault.
class Worst {
 public:
  void consider(const Suspect& suspect, double badness, Verdict verdict) {
    constexpr double kRounding = 1.001;
    if (!suspect.peer.name.empty()) badness *= kRounding;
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

}  // namespace

std::optional<Verdict> find_dead_link(const Report& report) {
  const Suspects suspects{PathTable(report)};
  Worst worst;
  for (const auto& [suspect, evidence] : suspects.all) {
    if (evidence.lost_paths == 0) continue;
    worst.consider(
        suspect, evidence.lost_paths + (evidence.is_down ? suspects.lost_paths : 0),
        {CONVOKE_HEALTH_DEAD_LINK,
         describe(suspect) + (evidence.is_down ? " is down" : " is dead: nothing gets through")});
  }
  return worst.verdict();
}

std::optional<Verdict> find_bad_link(const Report& report) {
  const double waiting = report.typical_waiting_share();
  if (waiting < kLeastLostShare) return std::nullopt;
  const PathTable table(report);
  const Suspects suspects(table);
  // Paths that no tick has found backlogged may yet have been so for almost a tick.
  const double one_tick = seconds_in(network::PathMeters::kTick) / table.seconds;

  Worst slowest;
  Worst lossiest;
  for (const auto& [suspect, evidence] : suspects.all) {
    const Load others =
        suspects.networks.at(suspect.network) - evidence.loads[0] - evidence.loads[1];
    if (others.paths < 1) continue;
    const auto count = table.interface_counts.find(suspect.interface.host_name);
    const double rails = count != table.interface_counts.end() ? count->second : 1;
    const double usual_rate = others.bytes / (others.backlogged + one_tick);
    const double usual_loss =
        (others.lost_segments + 1 / table.seconds) / std::max(others.segments, 1.0);

    for (size_t direction = 0; direction < 2; ++direction) {
      const Load& load = evidence.loads[direction];
      const double loss = load.lost_segments / std::max(load.segments, 1.0);
      if (loss >= std::max(kLeastLoss, kTimesLossier * usual_loss) &&
          load.lost_segments * table.seconds >= kFewestLostSegments) {
        lossiest.consider(
            suspect, loss / usual_loss,
            {CONVOKE_HEALTH_LOSSY_LINK,
             text("{} loses packets: {:.1f}% are sent again, and the ranks wait {} of their time",
                  describe(suspect), 100 * loss, percent(waiting)),
             waiting / rails});
      }

      if (evidence.backlogged[direction] < kLeastLostShare) continue;
      const double rate = std::max(load.bytes, 1.0) / load.backlogged;
      const double crowding = suspects.crowding(suspect, direction);
      if (crowding > kBusiest && others.backlogged * table.seconds < kSecondsOfEvidence) continue;
      const double times_slower = usual_rate / rate / crowding;
      if (times_slower < kTimesSlower) continue;
      slowest.consider(suspect, times_slower,
                       {CONVOKE_HEALTH_SLOW_LINK,
                        text("{} is slow: it moves {} on a path where others move {}, and the "
                             "ranks wait {} of their time",
                             describe(suspect), describe_rate(rate), describe_rate(usual_rate),
                             percent(waiting)),
                        std::min(evidence.backlogged[direction], waiting) / rails});
    }
  }
  // Loss makes a path slow too.
  return lossiest.verdict() ? lossiest.verdict() : slowest.verdict();
}

}  // namespace convoke::status
