#include "transports/tcp/paths.hpp"

#include <algorithm>
#include <bit>
#include <functional>

namespace convoke::tcp {
namespace {

using namespace std::chrono_literals;

// A pair dials its other rails only once it has sent this much, or if its first rail's round trip
// is at least this long.
constexpr uint64_t kBytesWorthRails = uint64_t{32} * 1024;
constexpr Duration kLongRoundTrip = 1ms;

constexpr Duration kPauseAfterLostFlow = 10s;

// Backlogs are compared in steps of this size, so that small messages keep to one connection.
constexpr uint64_t kUnsentStep = uint64_t{16} * 1024;

}  // namespace

Paths::Rail::Rail(const Arrival& first)
    : exists(true), dialled_here(first.dialled_here), tuner(dialled_here) {}

Paths::Paths(Network& network, Arrival first) : network_(network) {
  rails_.emplace_back(first);
  flows_.emplace_back(std::move(first.socket));
}

void Paths::refresh(Time now) {
  has_new_request_ = false;
  if (network_.has_arrivals()) {
    for (Arrival& arrival : network_.take_arrivals()) adopt(std::move(arrival), now);
  }

  std::array<RailReport, kMostRails> reports;
  for (Flow& flow : flows_) {
    // The stream ends with its first connection.
    if (flows_[0].is_closing()) flow.close();
    flow.refresh(reports[flow.rail()]);
  }
  const auto finished = std::remove_if(flows_.begin() + 1, flows_.end(),
                                       [](const Flow& flow) { return flow.is_finished(); });
  flows_.erase(finished, flows_.end());

  transmitted_ += reports[0].transmitted;
  if (transmitted_ + reports[0].backlog >= kBytesWorthRails ||
      (reports[0].round_trip >= kLongRoundTrip && reports[0].round_trip != kForever)) {
    ask_for_rails();
  }
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    if (rails_[rail].exists) review(rail, reports[rail], now);
  }
  for (Flow& flow : flows_) {
    if (!flow.is_ready()) continue;
    flow.limit_unsent(flows_.size() > 1 ? scheduler_.unsent_limit(flow.rail()) : 0);
  }
}

void Paths::adopt(Arrival arrival, Time now) {
  if (arrival.rail >= rails_.size()) rails_.resize(arrival.rail + 1);
  Rail& rail = rails_[arrival.rail];
  if (!arrival.is_further_flow) {
    rail = Rail(arrival);
  } else if (arrival.dialled_here) {
    --rail.dials;
  }
  if (!arrival.socket) {
    rail.next_dial = now + kPauseAfterLostFlow;
  } else if (rail.exists) {
    flows_.emplace_back(std::move(arrival.socket), arrival.rail, arrival.is_further_flow);
    ++rail.flows;
  }
}

void Paths::review(size_t index, const RailReport& report, Time now) {
  Rail& rail = rails_[index];
  rail.tuner.follow_peer(1 + peer_demands_[index].in_use);
  if (rail.tuner.learn(report, now)) rail.tuner.review(report, network_.interface_bytes(index));
  scheduler_.learn(index, report, std::min(rail.tuner.in_use(), report.ready_flows), now);
  network_.show_rate(index, scheduler_.measured_rate(index), scheduler_.is_set_aside(index));

  if (report.padding_time) rail.flows_for_trial = 0;
  if (rail.flows_for_trial == 0 && !report.is_padding && scheduler_.needs_trial(index, now)) {
    rail.flows_for_trial = report.flows + 1;
  }
  const size_t open = std::min(std::max(rail.tuner.open(), rail.flows_for_trial), kMostFlows);
  own_demands_[index].in_use = rail.tuner.chosen() - 1;
  own_demands_[index].open = open - 1;
  if (rail.dialled_here) match_demands(index, report.flows, now);
}

void Paths::match_demands(size_t index, size_t open, Time now) {
  Rail& rail = rails_[index];
  if (std::exchange(rail.flows, open) > open) rail.next_dial = now + kPauseAfterLostFlow;
  const size_t wanted = 1 + std::max<size_t>(own_demands_[index].open, peer_demands_[index].open);
  if (open > 0 && now >= rail.next_dial) {
    for (; open + rail.dials < wanted; ++rail.dials) network_.dial_flow(index);
  }
  for (auto flow = flows_.rbegin(); flow != flows_.rend() && rail.flows > wanted; ++flow) {
    if (flow->rail() != index || !flow->is_further() || flow->is_closing()) continue;
    flow->close();
    --rail.flows;
  }
}

void Paths::ask_for_rails() {
  if (!std::exchange(wants_rails_, true)) network_.dial_rails();
}

Paths::Choice Paths::choose(size_t waiting_bytes, Time now) {
  RailSet full;
  while (const auto choice = scheduler_.choose(waiting_bytes, full, now)) {
    if (Flow* flow = flow_with_room(choice->rail)) return {flow, choice->bytes};
    full.set(choice->rail);
  }
  return {};
}

// Of the rail's flows that are in use and have room, the one with the fewest unsent bytes.
Flow* Paths::flow_with_room(size_t rail) {
  std::array<Flow*, kMostFlows> used;
  auto* end = used.begin();
  for (Flow& flow : flows_) {
    if (end == used.begin() + rails_[rail].tuner.in_use()) break;
    if (flow.rail() == rail && flow.is_ready()) *end++ = &flow;
  }
  const bool any_responsive = std::any_of(used.begin(), end, std::mem_fn(&Flow::is_responsive));
  end = std::remove_if(used.begin(), end,
                       [&](const Flow* flow) { return flow->is_responsive() != any_responsive; });
  const auto backlog = [](Flow* flow) { return std::pair(flow->unsent() / kUnsentStep, flow); };
  // Asking a flow for room is a system call, so the best is asked first.
  while (end != used.begin()) {
    auto* best = std::ranges::min_element(used.begin(), end, {}, backlog);
    if ((*best)->has_room()) return *best;
    *best = *--end;
  }
  return nullptr;
}

void Paths::give(Flow& flow, Batch batch, Time now) {
  scheduler_.note_given(flow.rail(), batch.size, now);
  flow.give(batch);
}

std::optional<Frame> Paths::take_request() {
  if (!wants_rails_ || own_demands_ == told_demands_) return std::nullopt;
  told_demands_ = own_demands_;
  return Frame{.kind = Frame::Kind::request,
               .number = ++own_request_,
               .header = std::bit_cast<Header>(own_demands_)};
}

// Requests may overtake each other, on different connections.
void Paths::on_request(const Frame& request) {
  if (!comes_before(peer_request_, request.number)) return;
  peer_request_ = request.number;
  peer_demands_ = std::bit_cast<FlowDemands>(request.header);
  has_new_request_ = true;
  ask_for_rails();
}

}  // namespace convoke::tcp
