// In a job whose ranks keep in step, all take equally long for a step. So a slow link lengthens
// every rank's calls alike, while a rank that computes slowly is the one whose calls are short.
// That tells it from the ranks that only pass its delay on.
#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "status/verdict.hpp"

namespace convoke::status {
namespace {

// Small calls that never wait are not timed, so a rank that makes nothing else seems to compute.
constexpr Duration kLongestUntimedCall = std::chrono::microseconds(20);

// The most that any one rank has waited for each, as a share of its time.
std::vector<double> awaited_shares(const Report& report) {
  std::vector<double> shares(report.size());
  for (const RankReport& rank : report.ranks) {
    if (!rank.sample) continue;
    std::map<MemberId, Duration> waits = rank.sample->waited_for;
    for (const MemberId peer : rank.sample->waiting_for) waits[peer] += rank.sample->stalled_for;
    for (const auto& [peer, time] : waits) {
      if (report.has_rank(peer)) shares[peer] = std::max(shares[peer], rank.sample->share(time));
    }
  }
  return shares;
}

}  // namespace

std::optional<Verdict> find_stragglers(const Report& report) {
  const std::vector<double> awaited = awaited_shares(report);
  const auto is_awaited = [&](int rank) { return awaited[rank] >= kLeastLostShare / 2; };
  const auto computing = [&](int rank) { return report.sample_of(rank)->computing_share(); };

  std::vector<int> active;
  std::vector<double> shares;
  for (int rank = 0; rank < report.size(); ++rank) {
    const Sample* sample = report.sample_of(rank);
    if (sample == nullptr || (sample->calls == 0 && !sample->is_in_call && !is_awaited(rank)))
      continue;
    active.push_back(rank);
    shares.push_back(computing(rank));
  }
  const double usual = median(std::move(shares));

  std::vector<int> stragglers;
  std::vector<double> waits_of_others;
  for (const int rank : active) {
    const Sample& sample = *report.sample_of(rank);
    const bool has_time_between_calls =
        computing(rank) >= sample.per_second(sample.calls) * seconds_in(kLongestUntimedCall);
    if (computing(rank) - usual >= kLeastLostShare && has_time_between_calls) {
      stragglers.push_back(rank);
    } else {
      waits_of_others.push_back(sample.waiting_share());
    }
  }
  // Ranks that nobody waits for are doing other work, in a group of their own.
  if (std::ranges::none_of(stragglers, is_awaited)) return std::nullopt;
  std::ranges::stable_sort(stragglers, std::greater(), computing);

  const double worst = computing(stragglers.front());
  const double lost = std::min(worst - usual, median(std::move(waits_of_others)));
  if (lost < kLeastLostShare) return std::nullopt;
  const bool is_one = stragglers.size() == 1;
  return Verdict{
      CONVOKE_HEALTH_STRAGGLER,
      text("{} {} slowly, and the others wait {} of their time for {}", report.name(stragglers),
           is_one ? "computes" : "compute", percent(lost), is_one ? "it" : "them"),
      lost, stragglers};
}

}  // namespace convoke::status
