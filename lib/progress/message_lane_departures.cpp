// How the message lane notices that a call needs a rank which has gone. It counts the calls that
// name each peer, so that a departure which concerns none of them costs no search.
#include <algorithm>

#include "progress/message_lane.hpp"

namespace convoke {

// `peer` may be CONVOKE_ANY_SOURCE, here and below.
void MessageLane::depend_on(int peer) {
  ++begun_with_[peer];
  if (!departed_.empty() || !drained_.empty()) to_check_.push_back(peer);
}

void MessageLane::note_loss(int rank) {
  to_check_.insert(to_check_.end(), {rank, CONVOKE_ANY_SOURCE});
}

void MessageLane::on_departure(Departed departed) {
  departed_[departed.rank] = departed.orderly;
  note_loss(departed.rank);
}

// Without a connection, nothing that the rank sent can still be on its way.
bool MessageLane::has_gone(int rank) const {
  return links_.channel(rank) != nullptr ? drained_.contains(rank) : departed_.contains(rank);
}

// Returns a departed rank that makes a call with this peer fail. A receive from any source fails if
// any rank has died, since that may have been the sender. Ranks that left in good order fail it
// only when no other rank remains.
std::optional<int> MessageLane::missing_rank(int peer) const {
  if (peer != CONVOKE_ANY_SOURCE) return has_gone(peer) ? std::optional(peer) : std::nullopt;
  int gone = 0;
  for (const auto& [rank, orderly] : departed_) {
    if (has_gone(rank) && (!orderly || ++gone == setup_.size - 1)) return rank;
  }
  return std::nullopt;
}

bool MessageLane::halt_if_peer_has_gone() {
  const auto is_missed = [this](int peer) { return begun_with_[peer] > 0 && missing_rank(peer); };
  if (std::ranges::none_of(std::exchange(to_check_, {}), is_missed)) return false;
  for (const Task* task = tasks_.front(); task != nullptr; task = task->next) {
    const auto& message = static_cast<const MessageTask&>(*task);
    if (!needs_peer(message)) continue;
    if (const std::optional<int> rank = missing_rank(message.peer)) {
      halt({FailureReport::Kind::closed, task->call, {*rank}});
      return true;
    }
  }
  return false;
}

}  // namespace convoke
