#include "transports/tcp/flow_tuner.hpp"

#include <algorithm>
#include <cmath>

#include "network/path_source.hpp"

namespace convoke::tcp {
namespace {

using namespace std::chrono_literals;

// Linux's default send buffer keeps about 3 MB in flight. A path starts with one flow for each 16
// ms of round trip, which at 1 Gbit/s is 2 MB each. The flows double whenever their buffers are
// nearly full.
constexpr Duration kRoundTripPerFlow = 16ms;
constexpr double kNearlyFullBuffer = 2.4e6;

constexpr Duration kShortestPeriod = 100ms;
constexpr int kLeastPeriodsToSettle = 3;
constexpr int kRoundTripsToSettle = 12;  // the length of slow start

// If the interface carries this many times the pair's traffic, it has enough flows already.
constexpr double kMostSharers = 8.5;

// On a long path, a new flow's slow start disturbs the others for a second or two. So the first
// trial is put off if the interface has about this many flows already.
constexpr double kAmpleFlowsOnLongPath = 1.5;

// Under a cap on each flow, a second flow doubles the rate. If it merely competes with n other
// flows at a distant bottleneck, the gain is only 2 (n + 1) / (n + 2). So a second flow must nearly
// double the rate. Once a cap is known, any clear gain justifies more.
constexpr double kLeastGainOfSecondFlow = 1.72;
constexpr double kSureGainOfSecondFlow = 1.9;
constexpr double kCloseGain = 1.4;
constexpr double kLeastGain = 1.15;

// The backoff between trials, in periods. It doubles with each trial that changes nothing.
constexpr int kBackoffBeforeRetry = 2;
constexpr int kShortBackoff = 10;
constexpr int kLongBackoff = 300;
constexpr int kMostDoublings = 4;
constexpr int kLongestWaitForFlows = 30;

constexpr Duration kLongestPauseInTrial = 1s;
constexpr int kMostPauseDoublings = 10;

Duration period_for(Duration round_trip) { return std::max(kShortestPeriod, 2 * round_trip); }

}  // namespace

FlowTuner::FlowTuner(bool leads) : leads_(leads), periods_to_skip_(leads ? 1 : kShortBackoff / 2) {}

void FlowTuner::follow_peer(size_t flows) {
  if (std::exchange(peer_, flows) == flows) return;
  if (leads_ && (is_on_trial() || first_gain_)) return;
  trying_ = kept_;
  first_gain_.reset();
  periods_to_skip_ = std::max(periods_to_skip_, kLongBackoff);
}

bool FlowTuner::learn(const RailReport& report, Time now) {
  if (report.saturated) last_saturated_ = now;
  // A trial ends if the traffic stops, since it may never return. The next trial waits twice as
  // long.
  if (is_on_trial() && now - last_saturated_ > kLongestPauseInTrial * (1 << pauses_)) {
    trying_ = kept_;
    pauses_ = std::min(pauses_ + 1, kMostPauseDoublings);
  }
  if (period_) period_->transmitted += report.transmitted;
  if (!report.saturated || report.round_trip == kForever) return false;
  if (!period_) return true;
  period_->delivered += report.delivered;
  period_->busy += report.busy;
  return period_->busy >= period_for(report.round_trip);
}

void FlowTuner::review(const RailReport& report, uint64_t interface_bytes) {
  const std::optional<Period> period = std::exchange(period_, Period{interface_bytes});
  if (!period || period->delivered == 0 || period->transmitted == 0) return;
  const uint64_t all = interface_bytes - std::min(interface_bytes, period->interface_bytes_before);
  const double sharers =
      std::max(static_cast<double>(all) / static_cast<double>(period->transmitted), 1.0);
  const double rate = static_cast<double>(period->delivered) / seconds_in(period->busy);
  // Acknowledgements come in bursts, so one period alone is off by a tenth or so.
  const Rates latest = {rate, rate * sharers};
  const Rates before = std::exchange(last_rates_, latest);
  const Rates rates = {(before.own + latest.own) / 2, (before.interface + latest.interface) / 2,
                       std::max({std::exchange(rate_before_last_, before.own), before.own, rate})};

  const double round_trip = seconds_in(report.round_trip);
  if (least_ == 0) {
    const double flows = round_trip / seconds_in(kRoundTripPerFlow) / sharers;
    least_ = kept_ = std::clamp<size_t>(std::lround(flows), 1, kMostFlows);
    if (kept_ > 1) use(kept_, report.round_trip);
  } else if (!is_on_trial() && report.ready_flows >= in_use() && in_use() < kMostFlows &&
             rate * round_trip >= kNearlyFullBuffer * static_cast<double>(in_use())) {
    least_ = kept_ = std::min(2 * in_use(), kMostFlows);
    use(kept_, report.round_trip);
  } else if (trying_ > kept_ && report.ready_flows < trying_) {
    if (++periods_without_flows_ == kLongestWaitForFlows) give_up(kLongBackoff);
  } else if (periods_to_skip_ > 0) {
    --periods_to_skip_;
  } else if (is_on_trial()) {
    judge_trial(rates, report.round_trip);
  } else if (in_use() > 1 || sharers <= kMostSharers) {
    begin_trial(rates, report.round_trip);
  }
}

void FlowTuner::begin_trial(const Rates& rates, Duration round_trip) {
  const double flows_on_interface = static_cast<double>(kept_) * rates.interface / rates.own;
  if (round_trip >= kRoundTripPerFlow && flows_on_interface >= kAmpleFlowsOnLongPath &&
      kept_ == least_ && failures_ == 0) {
    return give_up(kLongBackoff);
  }

  // Once two trials have changed nothing, every other trial is of fewer flows instead of more.
  const bool fewer = kept_ > least_ && failures_ > 0 && failures_ % 2 == 0;
  const size_t flows = fewer ? std::max(kept_ / 2, least_) : std::min(2 * in_use(), kMostFlows);
  if (!fewer && flows == in_use()) return give_up(kLongBackoff);
  kept_rates_ = rates;
  use(flows, round_trip);
}

void FlowTuner::judge_trial(const Rates& rates, Duration round_trip) {
  const bool tried_more = trying_ > kept_;
  const Rates& more = tried_more ? rates : kept_rates_;
  const Rates& fewer = tried_more ? kept_rates_ : rates;
  const bool adds_traffic = more.interface - fewer.interface >= (more.own - fewer.own) / 2;

  // The rate may double by chance, so a second flow is tried twice. On a short path, peak rates are
  // compared, since a passing stall does not lower them, and a clear doubling needs no second try.
  // On a long path, means are compared, since a peak only shows that other hosts' flows had backed
  // off.
  const bool is_of_second_flow = std::max(kept_, trying_) == 2;
  const bool trusts_peaks = is_of_second_flow && round_trip < kRoundTripPerFlow;
  const auto rate = trusts_peaks ? &Rates::peak : &Rates::own;
  const double gain = adds_traffic ? more.*rate / fewer.*rate : 1;
  if (tried_more && is_of_second_flow && !first_gain_ && gain >= kLeastGain &&
      !(trusts_peaks && gain >= kSureGainOfSecondFlow)) {
    first_gain_ = gain;
    return use(1, round_trip);
  }
  const double mean_gain =
      std::sqrt(gain * std::exchange(first_gain_, std::nullopt).value_or(gain));
  const bool more_help =
      mean_gain >= (is_of_second_flow ? kLeastGainOfSecondFlow : kLeastGain) && gain >= kLeastGain;
  if (more_help != tried_more) {
    // Retry sooner if the result may have been noise: there was some gain, or the last trial had
    // one.
    const bool is_in_doubt =
        tried_more && (mean_gain >= kLeastGain || (failures_ == 0 && kept_ > least_));
    const bool was_close = trusts_peaks && failures_ == 0 && mean_gain >= kCloseGain;
    return give_up(tried_more && was_close ? kBackoffBeforeRetry
                   : is_in_doubt           ? kShortBackoff
                                           : kLongBackoff);
  }
  kept_ = trying_;
  failures_ = 0;
  tried_more ? begin_trial(rates, round_trip) : use(kept_, round_trip);
}

void FlowTuner::use(size_t flows, Duration round_trip) {
  trying_ = flows;
  periods_without_flows_ = 0;
  const auto periods = static_cast<int>(kRoundTripsToSettle * round_trip / period_for(round_trip));
  periods_to_skip_ = std::max(periods, kLeastPeriodsToSettle);
}

void FlowTuner::give_up(int backoff) {
  trying_ = kept_;
  periods_to_skip_ = backoff << std::min(failures_++, kMostDoublings);
}

}  // namespace convoke::tcp
