#include "status/history.hpp"

#include <algorithm>

namespace convoke::status {
namespace {

using namespace std::chrono_literals;

// The time between stored totals: fine within the status window, and coarse before it.
constexpr Duration kFineSpacing = 900ms;
constexpr Duration kCoarseSpacing = 4s;

constexpr Duration kRoundTripToAnotherSite = 2ms;

template <class Key, class Value>
Value value_or_zero(const std::map<Key, Value>& table, const Key& key) {
  const auto found = table.find(key);
  return found == table.end() ? Value{} : found->second;
}

}  // namespace

void History::add(Observation observation) {
  totals_.time = observation.time;
  add_calls(observation);
  add_paths(observation);
  last_ = std::move(observation);
  if (totals_.time - marks_.back().time >= kFineSpacing) mark();
}

void History::add_calls(const Observation& now) {
  uint64_t collectives = 0;
  uint64_t messages = 0;
  for (const auto& [id, group] : now.groups) {
    const Progress& before = last_.groups[id];
    if (group.collectives != before.collectives) last_used_ = id;
    collectives += group.collectives - before.collectives;
    messages += group.messages - before.messages;
    for (size_t transport = 0; transport < group.bytes_sent.size(); ++transport) {
      // A count can fall, since a pair that changes its transport moves its bytes to the new one.
      totals_.bytes_sent[transport] +=
          std::max(group.bytes_sent[transport], before.bytes_sent[transport]) -
          before.bytes_sent[transport];
    }
    for (const auto& [peer, time] : group.waited_for) {
      totals_.waited_for[peer] += time - value_or_zero(before.waited_for, peer);
    }
  }
  totals_.calls += collectives + messages;
  if (collectives > 0) last_collective_ = now.time;

  const auto add_time = [this](const CallClock::Reading& before, const CallClock::Reading& after) {
    totals_.in_calls += after.in_calls - before.in_calls;
    totals_.waiting += after.waiting - before.waiting;
  };
  add_time(last_.collectives, now.collectives);
  // A receive that stays pending while collectives go on is another thread's, and holds up nothing.
  if (messages > 0 || collectives == 0) add_time(last_.messages, now.messages);
}

void History::add_paths(const Observation& now) {
  const Duration elapsed = now.time - last_.time;
  for (const auto& [ends, path] : now.paths) {
    PathTotals& totals = totals_.paths[ends];
    totals.counters = path.counters;
    if (!path.is_set_aside || path.is_lost) continue;
    totals.set_aside += elapsed;
    totals.forgone_bytes += static_cast<uint64_t>(path.bytes_per_second * seconds_in(elapsed));
  }
}

void History::mark() {
  marks_.push_back(totals_);
  const auto age = [this](size_t index) { return totals_.time - marks_[index].time; };
  while (age(1) >= kWarningWindow) marks_.pop_front();
  for (size_t i = 1; i + 1 < marks_.size() && age(i + 1) >= kStatusWindow; ++i) {
    if (age(i - 1) - age(i) < kCoarseSpacing) marks_.erase(marks_.begin() + static_cast<int>(i));
  }
}

Sample History::sample(Duration window) const {
  const Totals* start = &marks_.front();
  for (const Totals& mark : marks_) {
    if (totals_.time - mark.time >= window) start = &mark;
  }
  Sample sample{.span = totals_.time - start->time,
                .calls = totals_.calls - start->calls,
                .in_calls = totals_.in_calls - start->in_calls,
                .waiting = totals_.waiting - start->waiting,
                .paths = paths_since(*start)};
  for (const auto& [peer, time] : totals_.waited_for) {
    sample.waited_for[peer] = time - value_or_zero(start->waited_for, peer);
  }
  std::ranges::transform(totals_.bytes_sent, start->bytes_sent, sample.bytes_sent.begin(),
                         std::minus());
  describe_call(sample);
  return sample;
}

std::vector<PathSample> History::paths_since(const Totals& start) const {
  std::vector<PathSample> paths;
  for (const auto& [ends, path] : last_.paths) {
    const PathTotals before = value_or_zero(start.paths, ends);
    const PathTotals& after = totals_.paths.at(ends);
    paths.push_back({.interface = path.interface,
                     .own_address = ends.own,
                     .peer_address = ends.peer,
                     .peer = path.peer,
                     .counters = after.counters - before.counters,
                     .set_aside = after.set_aside - before.set_aside,
                     .forgone_bytes = after.forgone_bytes - before.forgone_bytes,
                     .round_trip = path.round_trip,
                     .is_far = path.shortest_round_trip >= kRoundTripToAnotherSite,
                     .is_lost = path.is_lost});
  }
  return paths;
}

// Picks the call that has stalled longest, or else any that is under way, or else the last
// collective.
void History::describe_call(Sample& sample) const {
  const Time now = last_.time;
  const auto consider = [&](const std::optional<Stall>& stall, Time not_before) {
    if (!stall) return;
    const Duration stalled_for = std::max(now - std::max(stall->since, not_before), Duration(1));
    if (stalled_for <= sample.stalled_for) return;
    sample.call = describe(stall->call);
    sample.is_in_call = true;
    sample.stalled_for = stalled_for;
    sample.waiting_for = stall->peers;
  };
  for (const auto& [id, group] : last_.groups) {
    if (group.last_collective && !sample.is_in_call &&
        (group.is_in_collective || id == last_used_)) {
      sample.call = describe(*group.last_collective);
      sample.is_in_call = group.is_in_collective;
    }
    consider(group.stalls[static_cast<size_t>(LaneId::collectives)], {});
    if (last_.messages.is_waiting) {
      consider(group.stalls[static_cast<size_t>(LaneId::messages)], last_collective_);
    }
  }
}

}  // namespace convoke::status
