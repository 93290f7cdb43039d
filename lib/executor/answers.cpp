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
size_t chunk_bytes(size_t sources) {
  constexpr size_t kHalfOfSmallestCache = size_t{16} * 1024;
  constexpr size_t kSmallestChunk = 2048;
  return std::max(std::bit_floor(kHalfOfSmallestCache / sources), kSmallestChunk);
}

}  // namespace

Lending Executor::lending_of(const Action& send, Piece piece) const {
  const bool may_lend =
      send.lending == Lending::to_read || program_->owns_pages_of(piece.target, piece.bytes);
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

void Executor::reduce_and_answer(const Action& action, Piece piece) {
  const std::span operands(operands_.data(), action.sources.size());
  const size_t chunk = chunk_bytes(operands.size());
  for (size_t at = 0; at < piece.bytes; at += chunk) {
    const size_t bytes = std::min(chunk, piece.bytes - at);
    reduction_->apply(piece.target + at, operands, bytes, action.verb == Step::Verb::finish,
                      callback_workspace_);
    const std::byte* result = piece.target + at;
    for (std::byte* question : claimed_) copy_in_pieces(question + at, result, bytes);
    for (const void*& operand : operands) operand = static_cast<const std::byte*>(operand) + bytes;
  }
}

void Executor::send_receipts(const Message& answer) {
  if (!unanswered_.empty()) links_.send(unanswered_, answer);
  links_.send_now(answered_, {.header = {answer.header.tag, 0}, .serial = answer.serial});
  answered_.clear();
}

// True if the answer is in place. If it has come as a message instead, the wait goes on for that.
bool Executor::take_receipt(const Action& action, Piece piece) {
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
  const Receive receipt{*header, piece.target};
  if (channel->receive({&receipt, 1}) == 0) return false;
  links_.traffic(peer).bytes_received.add(piece.bytes);
  waiting_ = Waiting::not_yet;
  return true;
}

}  // namespace convoke
