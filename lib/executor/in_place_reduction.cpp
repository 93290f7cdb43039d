// In-place reduction, which saves copies in shared memory.
//
// A rank that sends a tile only to get the reduced tile back lets its peer overwrite that tile. The
// peer writes the result there while the tile is still in its cache, and then sends an empty
// message as an acknowledgement. Either rank may fall back to an ordinary message for any tile, so
// they need not agree beforehand.
#include <algorithm>
#include <bit>

#include "base/copy.hpp"
#include "executor/executor.hpp"

namespace convoke {
namespace {

// The reduction runs in chunks, small enough that each source's chunk is still in the first-level
// cache when the result overwrites it.
size_t chunk_bytes(size_t sources) {
  constexpr size_t kHalfOfSmallestCache = size_t{16} * 1024;
  constexpr size_t kSmallestChunk = 2048;
  return std::max(std::bit_floor(kHalfOfSmallestCache / sources), kSmallestChunk);
}

}  // namespace

// A failed call replaces the pages that a peer may still write to. So the peer may overwrite a tile
// only if those pages hold nothing but the call's output.
ZeroCopy Executor::zero_copy_of(const Action& send, Piece piece) const {
  const bool may_share =
      send.zero_copy == ZeroCopy::to_read || program_->owns_pages_of(piece.target, piece.bytes);
  return may_share ? send.zero_copy : ZeroCopy::none;
}

// Sorts the send's peers into those whose tiles can be overwritten and those that need a copy of
// the result. True if there is any of the first kind.
bool Executor::begin_in_place(const Action& send) {
  peer_targets_.clear();
  copied_peers_.clear();
  for (const int peer : send.peers) {
    std::byte* peer_tile = links_.receiver(peer).begin_overwrite();
    if (peer_tile != nullptr) peer_targets_.push_back(peer_tile);
    (peer_tile != nullptr ? in_place_peers_ : copied_peers_).push_back(peer);
  }
  return !peer_targets_.empty();
}

void Executor::reduce_in_place(const Action& action, Piece piece) {
  const std::span operands(operands_.data(), action.sources.size());
  const size_t chunk = chunk_bytes(operands.size());
  for (size_t at = 0; at < piece.bytes; at += chunk) {
    const size_t bytes = std::min(chunk, piece.bytes - at);
    reduction_->apply(piece.target + at, operands, bytes, action.verb == Step::Verb::finish,
                      callback_workspace_);
    const std::byte* result = piece.target + at;
    for (std::byte* peer_tile : peer_targets_) copy_in_pieces(peer_tile + at, result, bytes);
    for (const void*& operand : operands) operand = static_cast<const std::byte*>(operand) + bytes;
  }
}

void Executor::send_in_place_acks(const Message& result) {
  if (!copied_peers_.empty()) links_.send(copied_peers_, result);
  links_.send_now(in_place_peers_, {.header = {result.header.tag, 0}, .serial = result.serial});
  in_place_peers_.clear();
}

// True once the peer has acknowledged that it wrote the result in place. If the peer sent the
// result as an ordinary message, this switches the action to waiting for that.
bool Executor::take_in_place_ack(const Action& action, Piece piece) {
  const int peer = action.sources[0].peer;
  Channel* channel = links_.channel(peer);
  if (channel == nullptr) return false;
  const bool is_local = links_.local_peer(peer) != nullptr;
  const Header* header = is_local ? channel->peek() : nullptr;
  if (is_local && header == nullptr) return false;
  if (!is_local || header->size > 0 || header->tag != header_of(action, piece).tag) {
    waiting_ = way_to_take(action, piece);
    return false;
  }
  const Receive ack{*header, piece.target};
  if (channel->receive({&ack, 1}) == 0) return false;
  links_.traffic(peer).bytes_received.add(piece.bytes);
  waiting_ = Waiting::not_yet;
  return true;
}

}  // namespace convoke
