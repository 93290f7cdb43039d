#include "membership/open_group.hpp"

namespace convoke::membership {

OpenGroup::OpenGroup(Context& context, Router& router, const Liveness& liveness, GroupId id,
                     Roster roster, std::shared_ptr<GroupObserver> observer)
    : context(context),
      router(router),
      liveness(liveness),
      id(id),
      roster(std::move(roster)),
      self(this->roster.rank_of(context.self).value()),
      observer(std::move(observer)),
      last_call_seen_(context.network.now()) {}

void OpenGroup::fail(Failure failure) {
  if (failure_) return;
  failure_ = failure;
  failed_at_ = context.now();
  context.network.on_group_failed(id);
  announce_failure(router, id, failure);
  context.defer([to = observer, failure = std::move(failure)] { to->on_failure(failure); });
}

void OpenGroup::on_failure(const GroupFailure& failure) {
  const auto status = static_cast<convoke_status>(failure.status);
  fail({{status, failure.message, roster.checked(failure.ranks_at_fault)}, failure.first_sequence});
}

std::vector<int> OpenGroup::blamed_for_absence() const {
  const convoke_status status = failure_ ? failure_->error.status : CONVOKE_OK;
  if (status != CONVOKE_ERROR_TIMEOUT && status != CONVOKE_ERROR_PEER_LOST) return {};
  return failure_->error.ranks_at_fault;
}

Presence OpenGroup::presence(int rank) const {
  return closed_.contains(rank) ? Presence::left
                                : liveness.peer(roster.member(rank)).state.presence;
}

std::vector<int> OpenGroup::absent_ranks() const {
  std::vector<int> ranks;
  for (const auto& [rank, activity] : closed_) ranks.push_back(rank);
  for (const auto& [member, peer] : liveness.known_peers()) {
    if (peer.state.presence == Presence::present) continue;
    if (const std::optional<int> rank = roster.rank_of(member)) ranks.push_back(*rank);
  }
  return ranks;
}

const Activity* OpenGroup::last_activity(int rank) const {
  if (const auto found = closed_.find(rank); found != closed_.end()) return &found->second;
  for (const ClosedGroup& closed : liveness.peer(roster.member(rank)).state.closed_groups) {
    if (closed.group == id) return &closed.activity;
  }
  return nullptr;
}

Activity OpenGroup::activity(size_t call_count) const {
  Activity activity = observer->activity();
  std::vector<Call>& calls = activity.recent_calls;
  if (calls.size() > call_count) calls.erase(calls.begin(), calls.end() - call_count);
  return activity;
}

void OpenGroup::sample_activity() {
  const Activity latest = activity(1);
  if (latest.recent_calls.empty() || latest.recent_calls[0].sequence == last_sequence_) return;
  last_sequence_ = latest.recent_calls[0].sequence;
  last_call_seen_ = context.network.now();
}

// The announcement is sent before the observer hears of the failure, since the process may then
// exit.
void announce_failure(Router& router, GroupId group, const Failure& failure) {
  constexpr size_t kLongestMessage = 16384;
  const Error& error = failure.error;
  router.announce(
      group, {},
      GroupFailure{static_cast<uint32_t>(error.status), error.message.substr(0, kLongestMessage),
                   error.ranks_at_fault, failure.first_sequence});
  router.flush();
}

}  // namespace convoke::membership
