#include "status/suspects.hpp"

#include <algorithm>

namespace convoke::status {

Suspects::Suspects(const PathTable& table) {
  for (const Path& path : table.paths) {
    networks_[path.network] += path.load;
    bytes_ += path.load.bytes;
    bytes_of_hosts_[path.from.host_name][kOut] += path.load.bytes;
    add({path.from, {}, path.network}, kOut, path).is_down |= path.is_down;
    if (path.to.name.empty()) continue;
    bytes_of_hosts_[path.to.host_name][kIn] += path.load.bytes;
    add({path.to, {}, path.network}, kIn, path);
    const auto [first, second] = std::minmax(path.from, path.to);
    add({first, second, path.network}, first == path.from ? kOut : kIn, path);
  }
  for (const auto& [suspect, measured] : all_) {
    if (!suspect.is_pair()) ++interface_counts_[suspect.network];
  }
}

SuspectLoad& Suspects::add(const Suspect& suspect, Direction direction, const Path& path) {
  SuspectLoad& measured = all_[suspect];
  measured.loads[direction] += path.load;
  measured.held_up[direction] = std::max(measured.held_up[direction], path.load.held_up);
  measured.lost_paths += path.is_lost ? 1 : 0;
  return measured;
}

Load Suspects::others(const Suspect& suspect) const {
  return networks_.at(suspect.network) - all_.at(suspect).both_ways();
}

double Suspects::relative_load(const Suspect& suspect, Direction direction) const {
  const double usual = networks_.at(suspect.network).bytes / interface_counts_.at(suspect.network);
  double bytes = all_.at({suspect.interface, {}, suspect.network}).loads[direction].bytes;
  if (suspect.is_pair()) {
    bytes =
        std::max(bytes, all_.at({suspect.peer, {}, suspect.network}).loads[1 - direction].bytes);
  }
  return bytes > usual ? bytes / usual : 1;
}

double Suspects::use(const Suspect& suspect, Direction direction) const {
  const std::array<double, 2>& of_host = bytes_of_hosts_.at(suspect.interface.host_name);
  const double usual = others(suspect).bytes / std::max(bytes_ - of_host[kOut] - of_host[kIn], 1.0);
  const double expected = usual * of_host[direction];
  return expected > 0 ? all_.at(suspect).loads[direction].bytes / expected : 1;
}

}  // namespace convoke::status
