#include "membership/vote_count.hpp"

#include <algorithm>

namespace convoke::membership {
namespace {

// For a rank that has closed its connections, and whose death no redial can confirm.
constexpr Duration kGraceWhenDisconnected = 100ms;

}  // namespace

VoteCount::VoteCount(const OpenGroup& group)
    : group_(group), began_(group.context.now()), ranks_(group.roster.size(), {.heard = began_}) {}

void VoteCount::add(int rank, Vote vote) {
  const Roster& roster = group_.roster;
  vote.blamed = roster.checked(std::move(vote.blamed));
  for (const int excluded : roster.checked(vote.excluded)) ranks_[excluded].excluded = true;

  Entry& entry = ranks_[rank];
  entry.heard = group_.context.now();
  if (entry.vote && vote.ballot < entry.vote->ballot) return;  // overtaken on another path
  if (entry.vote) count_blame(*entry.vote, -1);
  count_blame(vote, +1);
  entry.vote = std::move(vote);
}

std::vector<int> VoteCount::awaited() const {
  const bool has_quorum = is_quorum(callers());
  return group_.roster.ranks_where([&](int rank) {
    if (!has_quorum && may_yet_be_witnessed(rank)) return true;
    return counts(rank) && !has_state(rank, Vote::State::calling) && !is_dropped(rank, has_quorum);
  });
}

std::vector<int> VoteCount::to_blame() const {
  std::vector<int> late = awaited();
  std::erase_if(late, [&](int rank) { return has_state(rank, Vote::State::timed_out); });
  return late.empty() ? awaited() : late;
}

std::vector<int> VoteCount::calling() const {
  return group_.roster.ranks_where([&](int rank) { return has_state(rank, Vote::State::calling); });
}

std::vector<int> VoteCount::callers() const {
  return group_.roster.ranks_where(
      [&](int rank) { return counts(rank) && has_state(rank, Vote::State::calling); });
}

std::vector<int> VoteCount::acceptors(const Version& ballot) const {
  return group_.roster.ranks_where([&](int rank) {
    const std::optional<Vote>& vote = ranks_[rank].vote;
    return vote && vote->accepted && vote->accepted->same_attempt(ballot);
  });
}

bool VoteCount::all_ok(const std::vector<int>& callers) const {
  return std::ranges::all_of(callers, [&](int rank) { return ranks_[rank].vote->ok; });
}

bool VoteCount::is_quorum(const std::vector<int>& ranks) const {
  const std::vector<int> voters = group_.roster.ranks_where(
      [&](int rank) { return group_.may_be_alive(rank) && !has_stood_down(rank); });
  const auto is_in = [&](int rank) { return std::binary_search(ranks.begin(), ranks.end(), rank); };
  const size_t in_favour = std::count_if(voters.begin(), voters.end(), is_in);
  return 2 * in_favour > voters.size() ||
         (2 * in_favour == voters.size() && in_favour > 0 && is_in(voters[0]));
}

Duration VoteCount::longest_silence() const {
  return std::max(group_.liveness.peer_timeout(), kGrace);
}

bool VoteCount::has_state(int rank, Vote::State state) const {
  return ranks_[rank].vote && ranks_[rank].vote->state == state;
}

bool VoteCount::has_stood_down(int rank) const {
  return ranks_[rank].excluded || has_state(rank, Vote::State::withdrawn);
}

bool VoteCount::counts(int rank) const { return !group_.is_gone(rank) && !has_stood_down(rank); }

// Whether a member on this rank's host may yet confirm its death, which would shrink the quorum.
bool VoteCount::may_yet_be_witnessed(int rank) const {
  if (group_.presence(rank) != Presence::refused || has_stood_down(rank)) return false;
  const Time since = group_.presence_since(rank);
  return group_.context.now() - since < kGrace + group_.gather_time();
}

bool VoteCount::is_dropped(int rank, bool has_quorum) const {
  const Time now = group_.context.now();
  const Entry& entry = ranks_[rank];
  if (group_.presence(rank) == Presence::disconnected) {
    const Time since = group_.presence_since(rank);
    const Duration waited = now - std::max(entry.heard, since);
    // A refutation, or proof of the death, may yet make a quorum.
    if (!has_quorum) return waited >= group_.router.longest_flood() + kGrace;
    if (waited >= kGraceWhenDisconnected) return true;
  }
  // Each side of a healed partition blames the other, so blame takes a majority of the callers.
  const bool blamed = 2 * entry.blamed_by > calling_count_;
  return (blamed && now - began_ >= kGrace) || now - entry.heard >= longest_silence();
}

void VoteCount::count_blame(const Vote& vote, int weight) {
  if (vote.state != Vote::State::calling) return;
  calling_count_ += weight;
  for (const int rank : vote.blamed) ranks_[rank].blamed_by += weight;
}

}  // namespace convoke::membership
