#include "status/report.hpp"

#include <algorithm>
#include <set>

#include "base/parse.hpp"
#include "base/text.hpp"

namespace convoke::status {

std::string Report::name(std::span<const int> listed) const {
  constexpr size_t kMostNamed = 3;
  std::string names;
  for (const int rank : listed.first(std::min(listed.size(), kMostNamed))) {
    names += text("{}rank {} ({}, pid {})", names.empty() ? "" : ", ", rank,
                  parse::printable(ranks[rank].host_name), ranks[rank].pid);
  }
  return listed.size() > kMostNamed ? text("{} and {} more", names, listed.size() - kMostNamed)
                                    : names;
}

double Report::typical_waiting_share() const {
  std::vector<double> shares;
  for (const RankReport& rank : ranks) {
    if (rank.sample) shares.push_back(rank.sample->waiting_share());
  }
  return median(std::move(shares));
}

void mark_unreachable(Report& report) {
  std::set<std::string> answering;
  std::set<std::string> silent;
  for (const RankReport& rank : report.ranks) {
    if (!rank.sample) continue;
    answering.insert(rank.host_name);
    for (const QuietPeer& peer : rank.sample->quiet_peers) {
      if (!report.has_rank(peer.member)) continue;
      (peer.host_responds ? answering : silent).insert(report.ranks[peer.member].host_name);
    }
  }
  for (RankReport& rank : report.ranks) {
    if (rank.is_silent() && silent.contains(rank.host_name) &&
        !answering.contains(rank.host_name)) {
      rank.state = CONVOKE_RANK_UNREACHABLE;
    }
  }
}

std::vector<Rail> rails_of(const Sample& sample) {
  std::vector<Rail> rails;
  for (size_t index = CONVOKE_TRANSPORT_SHM; index < sample.bytes_sent.size(); ++index) {
    const auto transport = static_cast<convoke_transport>(index);
    const bool has_paths = transport == CONVOKE_TRANSPORT_TCP && !sample.paths.empty();
    if (sample.bytes_sent[index] == 0 || has_paths) continue;
    rails.push_back({transport, "", 8 * sample.per_second(sample.bytes_sent[index])});
  }

  std::map<std::string, PathSample> interfaces;
  for (const PathSample& path : sample.paths) interfaces[path.interface].add_figures_of(path);
  for (const auto& [name, sum] : interfaces) {
    const network::PathCounters& sent = sum.counters;
    rails.push_back(
        {CONVOKE_TRANSPORT_TCP, name, 8 * sample.per_second(sent.bytes), sum.round_trip,
         std::min(1.0 * sent.retransmissions / std::max<uint64_t>(sent.segments, 1), 1.0)});
  }
  return rails;
}

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace convoke::status
