#include "status/path_table.hpp"

#include <algorithm>
#include <set>

namespace convoke::status {
namespace {

Load load_of(const Sample& sample, const PathSample& path) {
  const network::PathCounters& sent = path.counters;
  const double backlogged = seconds_in(sent.backlogged) + seconds_in(path.set_aside);
  return {.paths = static_cast<double>(path.count),
          .bytes = sample.per_second(sent.bytes),
          .forgone = sample.per_second(path.forgone_bytes),
          .backlogged = std::min<double>(backlogged * sample.per_second(1), path.count),
          .held_up = seconds_in(sent.backlogged) * sample.per_second(1),
          .segments = sample.per_second(sent.segments),
          .lost_segments = sample.per_second(sent.retransmissions -
                                             std::min(sent.needless, sent.retransmissions))};
}

// A host's ranks use a path at the same times, so their bytes add up and their backlogs do not.
void share_path(Load& load, const Load& of_rank) {
  const Load before = load;
  load += of_rank;
  load.paths = std::max(before.paths, of_rank.paths);
  load.backlogged = std::max(before.backlogged, of_rank.backlogged);
  load.held_up = std::max(before.held_up, of_rank.held_up);
}

}  // namespace

Load& Load::operator+=(const Load& other) {
  paths += other.paths;
  bytes += other.bytes;
  forgone += other.forgone;
  backlogged += other.backlogged;
  held_up += other.held_up;
  segments += other.segments;
  lost_segments += other.lost_segments;
  return *this;
}

Load Load::operator-(const Load& part) const {
  return {paths - part.paths,
          bytes - part.bytes,
          forgone - part.forgone,
          backlogged - part.backlogged,
          held_up - part.held_up,
          segments - part.segments,
          lost_segments - part.lost_segments};
}

PathTable::PathTable(const Report& report) {
  std::map<std::pair<std::string, network::IpAddress>, std::string> names;  // by host and address
  std::set<Interface> interfaces;
  for (const RankReport& rank : report.ranks) {
    if (!rank.sample) continue;
    seconds = std::max(seconds, seconds_in(rank.sample->span));
    for (const PathSample& path : rank.sample->paths) {
      names.try_emplace({rank.host_name, path.own_address}, path.interface);
      if (interfaces.insert({rank.host_name, path.interface}).second)
        ++interface_counts[rank.host_name];
    }
  }
  // A host that has not answered is known only by its address.
  const auto far_end = [&](const PathSample& path) -> Interface {
    if (!report.has_rank(path.peer)) return {};
    const std::string& host = report.ranks[path.peer].host_name;
    const auto name = names.find({host, path.peer_address});
    return {host, name != names.end() ? name->second : path.peer_address.to_string()};
  };

  std::map<std::tuple<Interface, Interface, bool>, Path> merged;
  for (const RankReport& rank : report.ranks) {
    if (!rank.sample) continue;
    for (const PathSample& sample : rank.sample->paths) {
      const Interface from{rank.host_name, sample.interface};
      const Interface to = far_end(sample);
      const std::string network = interface_counts[rank.host_name] > 1 ? sample.interface : "";
      const bool is_sum = to.name.empty();
      Path& path = merged
                       .try_emplace({from, to, is_sum && sample.is_far},
                                    Path{.from = from, .to = to, .network = {network, true}})
                       .first->second;
      share_path(path.load, load_of(*rank.sample, sample));
      path.unread = std::max(path.unread, rank.sample->share(sample.counters.unread));
      path.network.is_far &= sample.is_far;
      path.is_lost |= sample.is_lost;
      path.is_down |= sample.is_down;
    }
  }
  for (const auto& [key, path] : merged) {
    Load& load = paths.emplace_back(path).load;
    const auto back = merged.find({path.to, path.from, false});
    load.held_up = std::max(load.held_up - (back != merged.end() ? back->second.unread : 0), 0.0);
  }
}

}  // namespace convoke::status
