#include "membership/consensus.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace convoke::membership {
namespace {

constexpr Duration kPollInterval = 25ms;

// A leader repeats its ballot, since votes are lost when a member that forwards them dies. The
// repeats also show that the leader is alive. A member waits longer for another leader after each
// campaign of its own, so that two leaders do not keep preempting each other.
constexpr Duration kFirstRepeat = 50ms;
constexpr Duration kLongestRepeat = 400ms;
constexpr Duration kLeaderTimeout = 1s;

}  // namespace

void Consensus::start(Request request) {
  // The decision may have come before the group was opened here.
  if (const auto* known = group_.router.latest(Topic::of<Decision>(group_.id, instance_))) {
    on_decision(std::get<Decision>(known->content));
  }
  // Moves the deadline to the protocol's clock, which stands still while this process is suspended.
  const Time now = group_.context.network.now();
  if (request.deadline != kNever) request.deadline += group_.context.now() - now;
  request_ = std::move(request);
  own_turn_ = group_.context.now() + group_.stagger();
  if (withdrawal_) return finish(*withdrawal_);
  if (holds(request_->exclude, group_.self)) {
    return withdraw({CONVOKE_ERROR_EXCLUDED,
                     text("{} is named in its own `exclude`", group_.roster.name(group_.self)),
                     {group_.self}});
  }
  if (decision_) return deliver_decision();
  if (has_leader()) vote();
  progress();
}

void Consensus::abandon() {
  if (request_) give_up({CONVOKE_ERROR_ABORTED, text("the {} was aborted", name())});
}

void Consensus::decide(const Decision& decision) {
  if (decision_) return;
  group_.router.announce(group_.id, {}, decision);
  on_decision(decision);
}

void Consensus::on_ballot(const Announcement& announcement, const Ballot& ballot) {
  if (decision_ || announcement.version < promised_) return;
  promised_ = announcement.version;
  if (campaign_ && campaign_->version < promised_) campaign_.reset();
  leader_ = group_.roster.rank_of(announcement.author);
  leader_heard_ = group_.context.now();

  if (ballot.stage == Ballot::Stage::resigned) {
    leader_.reset();
    if (request_ && ballot.ranks.contains(group_.self)) concede(ballot.ranks);
    return progress();
  }
  if (ballot.stage == Ballot::Stage::proposing) {
    accepted_ = promised_;
  } else if (!ballot.ranks.ranges.empty()) {
    awaited_ = ballot.ranks;
  }
  vote();
}

void Consensus::on_vote(int rank, Vote vote) {
  if (!campaign_ || !vote.ballot.same_attempt(campaign_->version)) return;
  campaign_->votes.add(rank, std::move(vote));
  timer_.fire_within(group_.check_interval());
}

void Consensus::on_decision(const Decision& decision) {
  const auto is_member = [&](MemberId id) { return group_.roster.rank_of(id).has_value(); };
  const std::vector<MemberId>& survivors = decision.survivors;
  if (decision_ || !std::ranges::all_of(survivors, is_member)) return;
  decision_ = decision;
  campaign_.reset();
  if (request_) deliver_decision();
}

void Consensus::resign(RangeSet outvoted) {
  if (campaign_) announce_ballot(Ballot::Stage::resigned, std::move(outvoted));
  campaign_.reset();
}

void Consensus::progress() {
  if (!request_) return;
  if (group_.context.now() >= request_->deadline) return time_out();
  timer_.fire_within(kPollInterval);
  if (!campaign_) {
    if (group_.context.now() < own_turn_) return timer_.fire_by(own_turn_);
    if (!has_leader()) begin_campaign();
  } else if (campaign_->proposal) {
    seek_acceptance();
  } else {
    gather();
  }
}

bool Consensus::has_leader() const {
  return leader_ && *leader_ != group_.self && !has_leader_ended() &&
         group_.context.now() - leader_heard_ <
             (kLeaderTimeout + 2 * group_.gather_time()) * std::max(1, campaigns_);
}

// A leader that was refused, but still sends ballots, is alive. Two such would otherwise preempt
// each other for ever.
bool Consensus::has_leader_ended() const {
  if (group_.presence(*leader_) != Presence::refused) return group_.is_gone(*leader_);
  return leader_heard_ - group_.presence_since(*leader_) < kFirstRepeat;
}

void Consensus::begin_campaign() {
  const uint32_t round = std::max(promised_.round + 1, group_.router.next_round(ballots()));
  ++campaigns_;
  campaign_.emplace(Campaign{.version = {round, group_.precedence()},
                             .votes = VoteCount(group_),
                             .repeat_interval = kFirstRepeat});
  announce_ballot(Ballot::Stage::gathering, {});
}

void Consensus::gather() {
  const VoteCount& votes = campaign_->votes;
  if (!votes.awaited().empty()) return repeat_ballot();
  const std::vector<int> callers = votes.callers();
  if (!votes.is_quorum(callers)) return concede(RangeSet::of(votes.calling()));
  const Announcement* earlier = group_.router.latest(Topic::of<Proposal>(group_.id, instance_));
  campaign_->proposal = earlier != nullptr
                            ? std::get<Proposal>(earlier->content)
                            : Proposal{RangeSet::of(callers), votes.all_ok(callers), instance_};
  group_.router.announce(group_.id, campaign_->version, *campaign_->proposal);
  campaign_->proposed = group_.context.now();
  campaign_->repeat_interval = kFirstRepeat;
  announce_ballot(Ballot::Stage::proposing, {});
}

void Consensus::seek_acceptance() {
  const VoteCount& votes = campaign_->votes;
  const std::vector<int> proposal = group_.roster.ranks_in(campaign_->proposal->survivors);
  const std::vector<int> acceptors = votes.acceptors(campaign_->version);
  const Duration waited = group_.context.now() - campaign_->proposed;
  const bool unanimous = std::ranges::all_of(proposal, [&](int rank) {
    return group_.is_gone(rank) || std::ranges::binary_search(acceptors, rank);
  });

  if (votes.is_quorum(acceptors) && (unanimous || waited >= VoteCount::kGrace)) {
    Decision decision{.ok = campaign_->proposal->ok, .instance = instance_};
    for (const int rank : proposal) decision.survivors.push_back(group_.roster.member(rank));
    decide(decision);
  } else if (waited >= votes.longest_silence()) {
    concede(RangeSet::of(acceptors));
  } else {
    repeat_ballot();
  }
}

void Consensus::announce_ballot(Ballot::Stage stage, RangeSet ranks) {
  ++campaign_->version.step;
  campaign_->next_repeat = group_.context.now() + campaign_->repeat_interval + group_.gather_time();
  group_.router.announce(group_.id, campaign_->version,
                         Ballot{group_.roster.member_set(), stage, std::move(ranks), instance_});
}

void Consensus::repeat_ballot() {
  if (group_.context.now() < campaign_->next_repeat) return;
  campaign_->repeat_interval = std::min(
      {2 * campaign_->repeat_interval, kLongestRepeat, campaign_->votes.longest_silence() / 4});
  if (campaign_->proposal) return announce_ballot(Ballot::Stage::proposing, {});
  announce_ballot(Ballot::Stage::gathering, RangeSet::of(campaign_->votes.to_blame()));
}

void Consensus::vote() {
  Vote vote{.ballot = promised_, .accepted = accepted_, .instance = instance_};
  if (timed_out_) vote.state = Vote::State::timed_out;
  if (withdrawal_) vote.state = Vote::State::withdrawn;
  if (request_ || votes_not_ok_) {
    vote.state = Vote::State::calling;
    vote.blamed = group_.blamed_for_absence();
  }
  if (request_) {
    vote.excluded = request_->exclude;
    vote.ok = request_->ok;
  }
  // The ballot and proposal must leave before the vote does. See the top of consensus.hpp.
  group_.router.flush();
  group_.router.reply(ballots(), std::move(vote));
}

void Consensus::deliver_decision() {
  if (holds(decision_->survivors, group_.context.self)) {
    delivered_ = true;
    return finish(*decision_);
  }
  finish(Error(CONVOKE_ERROR_EXCLUDED,
               text("{} was dropped: the others have gone on without it, in a group of {}",
                    group_.roster.name(group_.self), decision_->survivors.size()),
               {group_.self}));
}

// Leaves the consensus for good, so that leaders need not count this member.
void Consensus::withdraw(Error error) {
  withdrawal_ = error;
  finish(std::move(error));
}

// Fails the call because this member's side has no majority. The caller may know that the others
// are dead, and call again to exclude them.
void Consensus::concede(const RangeSet& side) {
  resign(side);
  const std::vector<int> others = group_.roster.ranks_where([&](int rank) {
    return !side.contains(rank) && group_.may_be_alive(rank) && !holds(request_->exclude, rank);
  });
  std::string message = text("{} is not among a majority of the ranks that may be alive",
                             group_.roster.name(group_.self));
  if (!others.empty()) {
    const bool is_one = others.size() == 1;
    message += text(
        ": {} did not take part, and no rank on {} saw {} end. If you know that {} ended, have "
        "the survivors pass {} in `exclude` to convoke_comm_shrink",
        name_ranks(others), is_one ? "its host" : "their hosts", is_one ? "it" : "them",
        is_one ? "it has" : "they have", name_ranks(others));
  }
  give_up({CONVOKE_ERROR_EXCLUDED, message, {group_.self}});
}

void Consensus::time_out() {
  std::vector<int> late = group_.roster.ranks_in(awaited_);
  if (campaign_ && (late.empty() || campaign_->version.step > 1))
    late = campaign_->votes.to_blame();
  if (!campaign_ && late.empty() && leader_) late = {*leader_};
  std::erase(late, group_.self);
  give_up(Error(CONVOKE_ERROR_TIMEOUT,
                late.empty() ? text("the ranks did not finish the {} by the deadline", name())
                             : text("{} did not join the {} by the deadline",
                                    group_.roster.name(late), name()),
                late));
}

// Fails only this call: the others still wait for this member to call again, or to leave.
void Consensus::give_up(Error error) {
  timed_out_ = true;
  resign();
  finish(std::move(error));
}

// Sends what the others need before the caller hears the result, because the process may then exit.
void Consensus::finish(Result result) {
  group_.context.defer(
      [done = std::move(request_->done), result = std::move(result)] { done(result); });
  request_.reset();
  if (!decision_ && has_leader()) vote();
  group_.router.flush();
}

}  // namespace convoke::membership
