// A bad interface affects a path of every host that talks to it. So each interface, and each pair
// of interfaces, is a suspect, whose paths are compared with all the others.
#pragma once

#include <array>

#include "status/path_table.hpp"

namespace convoke::status {

struct Suspect {
  auto operator<=>(const Suspect&) const = default;

  bool is_pair() const { return !peer.name.empty(); }

  Interface interface;
  Interface peer;
  Network network;
};

enum Direction : uint8_t { kOut, kIn };

struct SuspectLoad {
  Load both_ways() const { return Load(loads[kOut]) += loads[kIn]; }

  std::array<Load, 2> loads;           // by direction
  std::array<double, 2> held_up = {};  // the most of any one of those paths
  size_t lost_paths = 0;
  bool is_down = false;
};

class Suspects {
 public:
  explicit Suspects(const PathTable& table);

  const std::map<Suspect, SuspectLoad>& all() const { return all_; }

  // The load of the paths in its network that do not use it.
  Load others(const Suspect& suspect) const;

  // How many times the usual traffic its busier end carries, as the root of a gather does. Each of
  // its paths is then that much slower without any fault.
  double relative_load(const Suspect& suspect, Direction direction) const;

  // An interface's share of its host's traffic, divided by the share that its network has on other
  // hosts.
  double use(const Suspect& suspect, Direction direction) const;

 private:
  SuspectLoad& add(const Suspect& suspect, Direction direction, const Path& path);

  std::map<Suspect, SuspectLoad> all_;
  std::map<Network, Load> networks_;
  std::map<Network, int> interface_counts_;
  std::map<std::string, std::array<double, 2>> bytes_of_hosts_;
  double bytes_ = 0;
};

}  // namespace convoke::status
