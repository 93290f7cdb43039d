// Flow control. Providers buffer unexpected messages without limit, so a sender bounds the messages
// that its peer has not yet taken.
//
// Every packet says how many messages its sender has taken. A packet that carries only this count,
// a credit, is sent only on request. If one arrived after the peer had exited, it could reset the
// connection and lose what the peer had sent.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace convoke::fabric {

inline constexpr uint32_t kWindowMessages = 32;
inline constexpr size_t kWindowBytes = size_t{4} << 20;

class SendWindow {
 public:
  explicit SendWindow(size_t most_inline_bytes) : most_inline_bytes_(most_inline_bytes) {}

  // If there is room, the next message may be of any size.
  bool has_room() const {
    return sent_ - taken_ < kWindowMessages && held_.bytes < kWindowBytes &&
           held_.inline_bytes < most_inline_bytes_;
  }

  uint32_t next_sequence() const { return sent_; }
  uint32_t taken() const { return taken_; }

  void add(size_t bytes, size_t inline_bytes) {
    loads_[sent_++ % kWindowMessages] = {bytes, inline_bytes};
    held_.bytes += bytes;
    held_.inline_bytes += inline_bytes;
  }

  // Takes the peer's count of taken messages. It may be stale, since packets can overtake each
  // other.
  void hear(uint32_t taken) {
    if (taken - taken_ > sent_ - taken_) return;
    for (; taken_ != taken; ++taken_) {
      held_.bytes -= loads_[taken_ % kWindowMessages].bytes;
      held_.inline_bytes -= loads_[taken_ % kWindowMessages].inline_bytes;
    }
  }

  bool has_requested_credit() const { return requested_at_ == taken_; }
  void note_credit_request() { requested_at_ = taken_; }

 private:
  struct Load {
    size_t bytes = 0;
    size_t inline_bytes = 0;
  };

  const size_t most_inline_bytes_;
  uint32_t sent_ = 0;
  uint32_t taken_ = 0;
  std::optional<uint32_t> requested_at_;
  Load held_;
  std::array<Load, kWindowMessages> loads_;
};

class ReceiveWindow {
 public:
  bool admits(uint32_t sequence) const { return sequence - taken_ < kWindowMessages; }
  uint32_t taken() const { return taken_; }

  void note_arrival() { ++arrived_; }
  void note_taking() { ++taken_; }

  // Notes a request for credit, unless a packet with a newer count is already on its way.
  void on_credit_request(uint32_t heard) {
    is_credit_requested_ = is_credit_requested_ || heard == reported_;
  }

  // A credit waits until half of the outstanding messages have been taken, so that few are sent.
  bool owes_credit() const {
    return is_credit_requested_ && taken_ != reported_ && taken_ - reported_ >= arrived_ - taken_;
  }

  // Notes that a packet has carried the current `taken` to the peer.
  void note_reported() {
    if (reported_ != taken_) is_credit_requested_ = false;
    reported_ = taken_;
  }

 private:
  uint32_t arrived_ = 0;
  uint32_t taken_ = 0;
  uint32_t reported_ = 0;
  bool is_credit_requested_ = false;
};

}  // namespace convoke::fabric
