#include "transports/tcp/shares.hpp"

#include <algorithm>

namespace convoke::tcp {
namespace {

using Seconds = std::chrono::duration<double>;

// The kernel counts busy time in ticks of about this length.
constexpr double kTick = 0.004;
constexpr double kBusyTimePerReview = 5 * kTick;
constexpr double kMemory = 0.8;  // what a review keeps of the record

// A rail with less of the best one's rate could delay a message far more than hasten it.
constexpr double kLeastUsefulRate = 1.0 / 20;

// A benched rail rests for this many lengths of a trial, doubled at each benching up to a limit.
constexpr double kRestInTrials = 50;
constexpr double kLongestDoubledRest = 30;  // seconds

constexpr double kSmallestPiece = 4096;

}  // namespace

void Shares::learn(const Flows& flows, Time now) {
  bool review_due = false;
  for (size_t i = 0; i < kMostRails; ++i) {
    Rail& rail = rails_[i];
    if (rail.flow && flows[i] && rail.state != State::benched) {
      rail.recent.bytes += static_cast<double>(flows[i]->delivered - rail.flow->delivered);
      rail.recent.seconds += Seconds(flows[i]->busy - rail.flow->busy).count();
    }
    rail.flow = flows[i];
    review_due |= rail.state == State::working && rail.recent.seconds >= kBusyTimePerReview;
  }
  if (review_due) review(now);
  for (Rail& rail : rails_) {
    if (rail.state == State::on_trial && rail.flow &&
        rail.flow->delivered >= rail.trial_start + kTrialBytes) {
      judge_trial(rail, now);
    }
  }
}

Split Shares::split(size_t size, Time now, RailSet spared) {
  Split split;
  for (size_t i = 1; i < kMostRails; ++i) split.padding[i] = trial_bytes_due(rails_[i], now);
  // Headers would wait behind padding on rail 0, so its trial may as well be of use.
  split.payload[0] = std::min(size, trial_bytes_due(rails_[0], now));
  level(size - split.payload[0], spared, split);
  for (size_t i = 0; i < kMostRails; ++i) {
    const std::optional<os::TcpFlow>& flow = rails_[i].flow;
    if (!flow || split.payload[i] == 0) continue;
    rails_[i].payload_end = flow->delivered + flow->backlog + split.payload[i];
  }
  return split;
}

// 0 if none is known.
double Shares::best_rate() const {
  double best = 0;
  for (const Rail& rail : rails_) {
    if (rail.works() && rail.record.seconds > 0) best = std::max(best, rail.record.rate());
  }
  return best;
}

void Shares::review(Time now) {
  for (Rail& rail : rails_) {
    if (rail.state != State::working) continue;
    const Work recent = std::exchange(rail.recent, {});
    if (recent.bytes == 0 && recent.seconds == 0) continue;
    rail.record = {kMemory * rail.record.bytes + recent.bytes,
                   kMemory * rail.record.seconds + std::max(recent.seconds, kTick)};
  }
  const double least = kLeastUsefulRate * best_rate();
  for (Rail& rail : rails_) {
    if (rail.state == State::working && rail.record.seconds > 0 && rail.record.rate() < least) {
      bench(rail, rail.record.rate(), now);
    }
  }
}

void Shares::judge_trial(Rail& rail, Time now) {
  const Work trial = std::exchange(rail.recent, {});
  double best = best_rate();
  if (best == 0) {
    best = std::max<double>(rails_[0].recent.bytes, kTrialBytes) /
           std::max(rails_[0].recent.seconds, kTick);
  }
  // A trial within a tick says little, so a rail that has been benched before starts low.
  const double guess = rail.rest > 0 ? 2 * kLeastUsefulRate * best : best;
  const double rate = trial.seconds > kTick ? std::min(best, kTrialBytes / trial.seconds) : guess;
  if (rate < kLeastUsefulRate * best) return bench(rail, rate, now);
  rail.state = State::working;
  rail.record = {rate * kBusyTimePerReview, kBusyTimePerReview};
}

void Shares::bench(Rail& rail, double rate, Time now) {
  constexpr double kLongestTrial = 2;
  const double trial = rate * kLongestTrial > kTrialBytes ? kTrialBytes / rate : kLongestTrial;
  const double rest = kRestInTrials * std::max(trial, kTick);
  rail.rest = std::max(rest, std::min(2 * rail.rest, kLongestDoubledRest));
  rail.state = State::benched;
  rail.next_trial = now + std::chrono::duration_cast<Duration>(Seconds(rail.rest));
}

size_t Shares::trial_bytes_due(Rail& rail, Time now) {
  if (!rail.flow || !rail.flow->answers) return 0;
  if (rail.state == State::benched && now >= rail.next_trial) {
    rail.state = State::on_trial;
    rail.trial_start = rail.flow->delivered;
    rail.recent = {};
  }
  if (rail.state != State::on_trial) return 0;
  const uint64_t written = rail.flow->delivered + rail.flow->backlog - rail.trial_start;
  return kTrialBytes - std::min<uint64_t>(kTrialBytes, written);
}

// Pours the bytes in like water: the level is the time at which each rail that gets some is done.
void Shares::level(size_t size, RailSet spared, Split& split) const {
  const double unknown_rate = std::max(best_rate(), 1.0);
  std::array<double, kMostRails> rates = {};
  std::array<double, kMostRails> backlogs = {};
  for (size_t i = 0; i < kMostRails; ++i) {
    const Rail& rail = rails_[i];
    if (!rail.works() || spared[i]) continue;
    rates[i] = rail.record.seconds > 0 ? std::max(rail.record.rate(), 1.0) : unknown_rate;
    backlogs[i] = static_cast<double>(rail.flow->backlog);
  }

  for (size_t left = size; left > 0;) {
    double rate = 0;
    auto bytes = static_cast<double>(left);
    for (size_t i = 0; i < kMostRails; ++i) {
      rate += rates[i];
      bytes += backlogs[i];
    }
    // The smallest piece is settled first, since a rail that is left out changes the others'.
    const auto piece = [&](size_t i) { return bytes * rates[i] / rate - backlogs[i]; };
    size_t smallest = 0;  // rail 0 takes all if none works
    size_t count = 0;
    for (size_t i = 0; i < kMostRails; ++i) {
      if (rates[i] > 0 && (count++ == 0 || piece(i) < piece(smallest))) smallest = i;
    }
    size_t taken = left;
    if (count > 1)
      taken = piece(smallest) < kSmallestPiece ? 0 : static_cast<size_t>(piece(smallest));
    split.payload[smallest] += taken;
    left -= taken;
    rates[smallest] = backlogs[smallest] = 0;
  }
}

}  // namespace convoke::tcp
