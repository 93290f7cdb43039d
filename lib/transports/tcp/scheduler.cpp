#include "transports/tcp/scheduler.hpp"

#include <algorithm>
#include <bit>

namespace convoke::tcp {
namespace {

using Seconds = std::chrono::duration<double>;

// The kernel counts busy time in jiffies, of about this length.
constexpr double kJiffy = 0.004;
constexpr double kBusyTimePerSample = 5 * kJiffy;
constexpr double kMemory = 0.8;  // the weight that older samples keep at each new one

// An outage, however long, counts as one sample of at most this many times the usual weight. So the
// rail is used again as soon as it is back.
constexpr double kHeaviestSample = 5;

constexpr double kRoundTripsOfPadding = 6;  // in slow start

// A rail with less than this share of the best one's rate is set aside. It could delay a message
// far more than it could speed one up.
constexpr double kLeastUsefulRate = 1.0 / 20;

// Such a rail is measured again after this many times a trial's length. The backoff doubles each
// time, up to a limit in seconds.
constexpr double kBackoffInTrials = 50;
constexpr double kLongestBackoff = 30;

constexpr size_t kSmallestBatch = size_t{32} * 1024;
constexpr size_t kLargestBatch = size_t{256} * 1024;
constexpr double kBatchTime = 0.004;

// How many seconds of data a connection may hold unsent. It asks for more when half is left, and
// that half must last until the lane's thread gets a CPU.
constexpr double kUnsentTime = 0.04;

// Bytes that overtake a batch may have to wait for it in their socket's receive buffer.
constexpr size_t kMostOvertaking = size_t{2} << 20;

// Small messages stay on an earlier rail unless another is quicker by this much. Replies then carry
// the acknowledgements.
constexpr double kLeastSaving = 50e-6;

constexpr size_t kPacketHeaderBytes = 66;

Duration span(double seconds) { return std::chrono::duration_cast<Duration>(Seconds(seconds)); }

}  // namespace

void Scheduler::learn(size_t index, const RailReport& report, size_t flows, Time now) {
  if (index >= rails_.size()) rails_.resize(index + 1);
  Rail& rail = rails_[index];
  rail.works = report.is_responsive;
  rail.is_padding = report.is_padding;
  rail.saturated = report.saturated;
  rail.flows = std::max<size_t>(flows, 1);
  if (report.round_trip != kForever) rail.round_trip = seconds_in(report.round_trip);

  rail.recent.bytes += static_cast<double>(report.delivered);
  rail.recent.seconds += seconds_in(report.network_busy);
  const double sample_time = std::max(kBusyTimePerSample, 2 * rail.round_trip);
  if (rail.recent.seconds >= sample_time && rail.recent.bytes > 0) {
    const Work recent = std::exchange(rail.recent, {});
    const double weight = std::min(1.0, kHeaviestSample * sample_time / recent.seconds);
    rail.record = {kMemory * rail.record.bytes + weight * recent.bytes,
                   kMemory * rail.record.seconds + weight * recent.seconds};
  }
  if (report.padding_time && (!rail.is_measured() || is_set_aside(rail))) {
    learn_from_padding(rail, *report.padding_time);
  }

  if (!is_set_aside(rail)) {
    rail.next_trial = kNever;
  } else if (rail.next_trial == kNever) {
    const double trial = std::max(kPaddingBytes / rate_of(rail), kJiffy);
    rail.backoff = std::min(std::max(kBackoffInTrials * trial, 2 * rail.backoff), kLongestBackoff);
    rail.next_trial = now + span(rail.backoff);
  }

  const double to_deliver = static_cast<double>(report.backlog) / rate_of(rail);
  rail.free_at = now + span(std::max(to_deliver - rail.round_trip, 0.0));
}

void Scheduler::learn_from_padding(Rail& rail, Duration time) const {
  const double taken = seconds_in(time) - kRoundTripsOfPadding * rail.round_trip;
  const double resolution = std::max(kJiffy, rail.round_trip);
  double rate = kPaddingBytes / std::max(taken, resolution);
  // A trial too quick to time gives only a lower bound. A new rail is then taken to match the best,
  // and one that has been slow before starts just above the limit for being set aside.
  if (taken <= resolution) {
    rate = std::max(rate, best_rate() * (rail.is_measured() ? 2 * kLeastUsefulRate : 1));
  }
  rail.record = {rate * kBusyTimePerSample, kBusyTimePerSample};
  rail.recent = {};
  rail.next_trial = kNever;
}

std::optional<Scheduler::Choice> Scheduler::choose(size_t waiting_bytes, RailSet full,
                                                   Time now) const {
  const bool is_bulk = waiting_bytes >= kSmallestBulk;
  RailSet usable;
  double total_rate = 0;
  for (size_t i = 0; i < rails_.size(); ++i) {
    const Rail& rail = rails_[i];
    const bool is_on_trial = rail.is_padding && !rail.is_measured();
    usable[i] = rail.works && !is_on_trial && !(is_bulk && is_set_aside(rail));
    if (usable[i]) total_rate += rate_of(rail);
  }
  if (usable.none()) return full[0] ? std::nullopt : std::optional(Choice{0, kSmallestBatch});

  // A rail with room is used only if it beats waiting for a full one to deliver the same data.
  const size_t ahead = std::min(waiting_bytes, kMostOvertaking);
  double soonest = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < rails_.size(); ++i) {
    if (usable[i] && full[i]) soonest = std::min(soonest, arrival(rails_[i], ahead, now));
  }
  std::optional<Choice> choice;
  for (size_t i = 0; i < rails_.size(); ++i) {
    if (!usable[i] || full[i]) continue;
    const Rail& rail = rails_[i];
    const auto share = static_cast<size_t>(rate_of(rail) / total_rate * waiting_bytes);
    const size_t bytes = std::clamp(share, kSmallestBatch, batch_bytes(rail));
    const double time = arrival(rail, std::min(waiting_bytes, kSmallestBatch), now);
    if (time >= soonest) continue;
    soonest = time - (is_bulk ? 0 : kLeastSaving);
    choice = {i, bytes};
  }
  return choice;
}

void Scheduler::note_given(size_t index, size_t bytes, Time now) {
  Rail& rail = rails_[index];
  rail.free_at = std::max(rail.free_at, now) + span(static_cast<double>(bytes) / rate_of(rail));
}

size_t Scheduler::unsent_limit(size_t index) const {
  const Rail& rail = rails_[index];
  const auto bytes = static_cast<size_t>(rate_of(rail) / rail.flows * kUnsentTime);
  return std::bit_ceil(std::max(bytes, 2 * kSmallestBatch));
}

bool Scheduler::needs_trial(size_t index, Time now) const {
  const Rail& rail = rails_[index];
  if (!rail.works) return false;
  if (!rail.is_measured())
    return best_rate() > 0 && rail.recent.bytes < kPaddingBytes && !rail.saturated;
  return now >= rail.next_trial && std::ranges::any_of(rails_, &Rail::saturated);
}

// 0 if no rail has been measured.
double Scheduler::best_rate() const {
  double best = 0;
  for (const Rail& rail : rails_) {
    if (rail.works && rail.is_measured()) best = std::max(best, rate_of(rail));
  }
  return best;
}

// A rail that is not measured yet is taken to be as fast as any.
double Scheduler::rate_of(const Rail& rail) const {
  constexpr double kLeastRate = 1000;
  if (rail.is_measured()) return std::max(rail.record.bytes / rail.record.seconds, kLeastRate);
  return std::max(best_rate(), kPaddingBytes / kJiffy);
}

bool Scheduler::is_set_aside(const Rail& rail) const {
  return rail.is_measured() && rate_of(rail) < kLeastUsefulRate * best_rate();
}

double Scheduler::arrival(const Rail& rail, size_t bytes, Time now) const {
  return seconds_in(std::max(rail.free_at, now) - now) +
         static_cast<double>(bytes + kPacketHeaderBytes) / rate_of(rail) + rail.round_trip / 2;
}

size_t Scheduler::batch_bytes(const Rail& rail) const {
  const auto bytes = static_cast<size_t>(rate_of(rail) / rail.flows * kBatchTime);
  return std::clamp(bytes, kSmallestBatch, kLargestBatch);
}

}  // namespace convoke::tcp
