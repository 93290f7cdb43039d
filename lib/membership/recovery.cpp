#include "membership/recovery.hpp"

#include "base/hash.hpp"
#include "base/text.hpp"

namespace convoke::membership {

GroupId successor_id(GroupId group, const std::vector<MemberId>& survivors) {
  GroupId id = mix(group, "shrink");
  for (const MemberId member : survivors) id = mix(id, member);
  return id;
}

void Recovery::shrink(std::vector<int> exclude, Time deadline, ShrinkCallback done) {
  if (consensus(kShrink).has_request() || consensus(kShrink).has_delivered()) {
    return group_.context.defer([done = std::move(done)] {
      done(Error(CONVOKE_ERROR_INVALID_ARGUMENT, "shrink was already called on this communicator"));
    });
  }
  // Slower ranks may still finish the collectives that this one has finished.
  group_.fail({{CONVOKE_ERROR_ABORTED,
                text("{} is shrinking the communicator; call convoke_comm_shrink to go on",
                     group_.roster.name(group_.self)),
                {group_.self}},
               group_.activity(0).finished + 1});

  auto deliver = [parent = group_.id, done = std::move(done)](Consensus::Result result) {
    const auto* decision = std::get_if<Decision>(&result);
    if (decision == nullptr) return done(std::get<Error>(std::move(result)));
    done(Survivors{successor_id(parent, decision->survivors), decision->survivors});
  };
  consensus(kShrink).start({.exclude = group_.roster.checked(std::move(exclude)),
                            .deadline = deadline,
                            .done = std::move(deliver)});
}

std::optional<std::vector<MemberId>> Recovery::undelivered_survivors() {
  const std::optional<Decision>& decision = consensus(kShrink).decision();
  if (!decision || consensus(kShrink).has_delivered()) return std::nullopt;
  if (!holds(decision->survivors, group_.context.self)) return std::nullopt;
  return decision->survivors;
}

void Recovery::agree(bool ok, Time deadline, AgreementCallback done) {
  const AgreementStatus status = group_.observer->agreement_status();
  publish_last(status);
  std::erase_if(instances_, [&](const auto& entry) {
    return entry.first != kShrink && entry.first < status.finished;
  });

  auto deliver = [done = std::move(done)](Consensus::Result result) {
    const auto* decision = std::get_if<Decision>(&result);
    decision != nullptr ? done(decision->ok) : done(std::get<Error>(std::move(result)));
  };
  consensus(status.finished + 1)
      .start({.ok = ok, .deadline = deadline, .done = std::move(deliver)});
}

void Recovery::on_ballot(const Announcement& announcement, const Ballot& ballot) {
  if (ballot.instance == kShrink) return consensus(kShrink).on_ballot(announcement, ballot);
  const AgreementStatus status = group_.observer->agreement_status();
  if (ballot.instance <= status.finished) return publish_last(status);
  // A rank that shrinks without having joined the agreement votes "not ok" in it. Otherwise it
  // would wait for the others in the shrink, while they waited for it in the agreement.
  if (consensus(kShrink).has_request() && !status.under_way)
    consensus(ballot.instance).vote_not_ok();
  consensus(ballot.instance).on_ballot(announcement, ballot);
}

void Recovery::on_vote(int rank, const Vote& vote) {
  const auto found = instances_.find(vote.instance);
  if (found != instances_.end()) found->second.on_vote(rank, vote);
}

void Recovery::on_presence() {
  for (auto& [instance, consensus] : instances_) consensus.on_presence();
}

void Recovery::abandon_agreement() {
  for (auto& [instance, consensus] : instances_) {
    if (instance != kShrink) consensus.abandon();
  }
}

void Recovery::resign() {
  for (auto& [instance, consensus] : instances_) consensus.resign();
}

Consensus& Recovery::consensus(Instance instance) {
  return instances_.try_emplace(instance, group_, instance).first->second;
}

// Announces the last agreement's result, since this member's allreduces may have finished while
// those of others failed.
void Recovery::publish_last(const AgreementStatus& status) {
  if (status.finished == 0) return;
  consensus(status.finished).decide({group_.roster.members(), status.ok, status.finished});
}

}  // namespace convoke::membership
