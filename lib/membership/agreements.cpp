#include "membership/agreements.hpp"

namespace convoke::membership {

void Agreements::start(bool ok, Time deadline, AgreementCallback done) {
  const AgreementStatus status = group_.observer->agreement_status();
  publish_last(status);
  instances_.erase(instances_.begin(), instances_.lower_bound(status.finished));

  auto deliver = [done = std::move(done)](Consensus::Result result) {
    const auto* decision = std::get_if<Decision>(&result);
    decision != nullptr ? done(decision->ok) : done(std::get<Error>(std::move(result)));
  };
  consensus(status.finished + 1)
      .start({.ok = ok, .deadline = deadline, .done = std::move(deliver)});
}

void Agreements::on_ballot(const Announcement& announcement, const Ballot& ballot,
                           bool is_shrinking) {
  const AgreementStatus status = group_.observer->agreement_status();
  if (ballot.instance <= status.finished) return publish_last(status);
  // A rank that shrinks without agreeing would wait for the others, while they wait for it.
  if (is_shrinking && !status.under_way) consensus(ballot.instance).object();
  consensus(ballot.instance).on_ballot(announcement, ballot);
}

void Agreements::on_vote(int rank, const Vote& vote) {
  const auto found = instances_.find(vote.instance);
  if (found != instances_.end()) found->second.on_vote(rank, vote);
}

void Agreements::on_decision(const Decision& decision) {
  consensus(decision.instance).on_decision(decision);
}

void Agreements::on_presence() {
  for (auto& [instance, consensus] : instances_) consensus.on_presence();
}

void Agreements::abandon() {
  for (auto& [instance, consensus] : instances_) consensus.abandon();
}

void Agreements::resign() {
  for (auto& [instance, consensus] : instances_) consensus.resign();
}

Consensus& Agreements::consensus(Instance instance) {
  return instances_.try_emplace(instance, group_, instance).first->second;
}

// This member may have finished an agreement by its allreduces, while those of others failed.
void Agreements::publish_last(const AgreementStatus& status) {
  if (status.finished == 0) return;
  consensus(status.finished).decide({group_.roster.members(), status.ok, status.finished});
}

}  // namespace convoke::membership
