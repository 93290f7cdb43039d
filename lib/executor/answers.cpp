// Answers in place. A rank that sends a tile only to get its sum back lends it to overwrite. The
// peer writes the sum there while it holds the lines anyway, and then sends an empty message as a
// receipt. Either end may decline, tile by tile, so the ranks need not agree on anything.
#include <algorithm>
#include <bit>

#include "base/copy.hpp"
#include "executor/executor.hpp"

namespace convoke {
namespace {

// So much of each source is still in the first-level cache when its answer is written.
size_t piece_bytes(size_t sources) {
  constexpr size_t kHalfOfSmallestCache = size_t{16} * 1024;
  constexpr size_t kSmallestPiece = 2048;
  return std::max(std::bit_floor(kHalfOfSmallestCache / sources), kSmallestPiece);
}

}  // namespace

Lending Executor::lending_of(const Action& send, const Tile& tile) const {
  const bool may_lend =
      send.lending == Lending::to_read || program_->owns_pages_of(tile.target, tile.bytes);
  return may_lend ? send.lending : Lending::none;
}

// True if any peer of the send is to be answered in place.
bool Executor::claim_questions(const Action& send) {
  claimed_.clear();
  unanswered_.clear();
  for (const int peer : send.peers) {
    std::byte* question = links_.receiver(peer).claim();
    if (question != nullptr) claimed_.push_back(question);
    (question != nullptr ? answered_ : unanswered_).push_back(peer);
  }
  return !claimed_.empty();
}

void Executor::reduce_and_answer(const Action& action, const Tile& tile) {
  const std::span operands(operands_.data(), action.sources.size());
  const size_t piece = piece_bytes(operands.size());
  for (size_t at = 0; at < tile.bytes; at += piece) {
    const size_t bytes = std::min(piece, tile.bytes - at);
    reduction_->apply(tile.target + at, operands, bytes, action.verb == Step::Verb::finish,
                      callback_workspace_);
    const std::byte* result = tile.target + at;
    for (std::byte* question : claimed_) copy_in_pieces(question + at, result, bytes);
    for (const void*& operand : operands) operand = static_cast<const std::byte*>(operand) + bytes;
  }
}

void Executor::send_receipts(const Action& send, const Tile& tile) {
  const Header header = header_of(send, tile);
  if (!unanswered_.empty())
    links_.send(unanswered_, {header, tile.target, 0, send.lending, send.has_few_receivers});
  links_.send_now(answered_, {{header.tag, 0}});
  answered_.clear();
}

// True if the answer is in place. If it has come as a message instead, the wait goes on for that.
bool Executor::take_receipt(const Action& action, const Tile& tile) {
  const int peer = action.sources[0].peer;
  Channel* channel = links_.channel(peer);
  const Header* header = channel != nullptr ? channel->peek() : nullptr;
  if (header == nullptr) return false;
  if (header->size > 0 || header->tag != header_of(action, tile).tag) {
    waiting_ = way_to_take(action, tile);
    return false;
  }
  const Receive receipt{*header, tile.target};
  if (channel->receive({&receipt, 1}) == 0) return false;
  links_.traffic(peer).bytes_received.add(tile.bytes);
  waiting_ = Waiting::not_yet;
  return true;
}

}  // namespace convoke
