#include "status/sample.hpp"

#include <algorithm>

namespace convoke::status {
namespace {

constexpr size_t kMostPeersAwaited = 4;
constexpr size_t kMostPeersOfStall = 64;

std::map<MemberId, Duration> longest_of(const std::map<MemberId, Duration>& all) {
  std::vector<std::pair<MemberId, Duration>> waits(all.begin(), all.end());
  std::ranges::sort(waits, std::greater(), &std::pair<MemberId, Duration>::second);
  waits.resize(std::min(waits.size(), kMostPeersAwaited));
  return {waits.begin(), waits.end()};
}

std::vector<PathSample> without_repeats(const std::vector<PathSample>& paths) {
  std::map<network::RailEnds, PathSample> by_ends;
  for (const PathSample& path : paths) {
    const auto [entry, is_new] = by_ends.try_emplace({path.own_address, path.peer_address}, path);
    if (is_new) continue;
    entry->second.add_figures_of(path);
    entry->second.peer = std::max(entry->second.peer, path.peer);
    entry->second.is_lost |= path.is_lost;
    entry->second.is_far &= path.is_far;
  }
  std::vector<PathSample> merged;
  merged.reserve(by_ends.size());
  for (auto& [ends, path] : by_ends) merged.push_back(std::move(path));
  return merged;
}

}  // namespace

void PathSample::add_figures_of(const PathSample& other) {
  counters += other.counters;
  set_aside += other.set_aside;
  forgone_bytes += other.forgone_bytes;
  if (other.counters.bytes > 0) round_trip = std::max(round_trip, other.round_trip);
}

void Sample::merge(const Sample& other, const std::function<MemberId(MemberId)>& own_number) {
  const auto urgency = [](const Sample& sample) {
    return std::tuple(sample.stalled_for, sample.is_in_call,
                      !sample.call.empty() && sample.calls > 0);
  };
  if (urgency(other) > urgency(*this)) {
    call = other.call;
    is_in_call = other.is_in_call;
    stalled_for = other.stalled_for;
    waiting_for.resize(other.waiting_for.size());
    std::ranges::transform(other.waiting_for, waiting_for.begin(), own_number);
    std::erase(waiting_for, kOtherPeers);
  }
  if (failure.empty()) failure = other.failure;
  span = std::max(span, other.span);
  calls += other.calls;
  in_calls += other.in_calls;
  waiting += other.waiting;
  for (const auto& [peer, time] : other.waited_for) waited_for[own_number(peer)] += time;
  waited_for.erase(kOtherPeers);
  std::ranges::transform(bytes_sent, other.bytes_sent, bytes_sent.begin(), std::plus());
  for (const PathSample& path : other.paths) paths.emplace_back(path).peer = own_number(path.peer);
}

void Sample::shorten(size_t most_paths) {
  waited_for = longest_of(waited_for);
  waiting_for.resize(std::min(waiting_for.size(), kMostPeersOfStall));

  paths = without_repeats(paths);
  std::ranges::sort(paths, std::greater(), [](const PathSample& path) {
    const network::PathCounters& sent = path.counters;
    const bool loses = 100 * sent.retransmissions > sent.segments;
    return std::tuple(path.is_lost, loses, sent.backlogged + path.set_aside + sent.unread);
  });
  std::map<std::pair<network::IpAddress, bool>, PathSample> sums;
  for (; paths.size() > most_paths; paths.pop_back()) {
    const PathSample& path = paths.back();
    const PathSample none{.interface = path.interface,
                          .own_address = path.own_address,
                          .count = 0,
                          .is_far = path.is_far};
    PathSample& sum = sums.try_emplace({path.own_address, path.is_far}, none).first->second;
    ++sum.count;
    sum.add_figures_of(path);
  }
  for (auto& [key, sum] : sums) paths.push_back(std::move(sum));
}

}  // namespace convoke::status
