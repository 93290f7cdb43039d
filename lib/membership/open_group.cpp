#include "membership/open_group.hpp"

namespace convoke::membership {

OpenGroup::OpenGroup(Context& context, Mesh& mesh, const Liveness& liveness, GroupId id,
                     std::vector<MemberId> members, std::shared_ptr<GroupObserver> observer)
    : context(context),
      mesh(mesh),
      liveness(liveness),
      id(id),
      roster(context.members, std::move(members)),
      audience(roster.members()),
      self(roster.rank_of(context.self).value()),
      observer(std::move(observer)),
      last_call_seen_(context.network.now()) {}

void OpenGroup::fail(Failure failure) {
  if (failure_) return;
  failure_ = failure;
  post_verdict(mesh, id, failure);
  context.defer([to = observer, failure = std::move(failure)] { to->on_failure(failure); });
}

void OpenGroup::on_verdict(const Verdict& verdict) {
  const auto status = static_cast<convoke_status>(verdict.status);
  fail({{status, verdict.message, roster.checked(verdict.ranks_at_fault)}, verdict.first_sequence});
}

std::vector<int> OpenGroup::blamed_for_absence() const {
  const convoke_status status = failure_ ? failure_->error.status : CONVOKE_OK;
  if (status != CONVOKE_ERROR_TIMEOUT && status != CONVOKE_ERROR_PEER_LOST) return {};
  return failure_->error.ranks_at_fault;
}

void OpenGroup::on_closed(int rank, const Activity& activity) {
  closed_.try_emplace(rank, activity);
}

Presence OpenGroup::presence(int rank) const {
  return closed_.contains(rank) ? Presence::left : liveness.fate(roster.member(rank)).presence;
}

bool OpenGroup::may_be_alive(int rank) const {
  return !is_gone(rank) ||
         (presence(rank) == Presence::died && liveness.was_cut_off(roster.member(rank)));
}

const Activity* OpenGroup::last_activity(int rank) const {
  if (const auto found = closed_.find(rank); found != closed_.end()) return &found->second;
  for (const Farewell& farewell : liveness.fate(roster.member(rank)).farewells) {
    if (farewell.group == id) return &farewell.activity;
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

// It goes out before the observer hears of it, because the process may then exit at once.
void post_verdict(Mesh& mesh, GroupId group, const Failure& failure) {
  constexpr size_t kLongestMessage = 16384;
  const Error& error = failure.error;
  mesh.post(group, {},
            Verdict{static_cast<uint32_t>(error.status), error.message.substr(0, kLongestMessage),
                    error.ranks_at_fault, failure.first_sequence});
  mesh.flush();
}

}  // namespace convoke::membership
