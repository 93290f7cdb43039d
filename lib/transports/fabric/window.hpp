// Flow control. Providers hold messages that nobody has asked for without any limit, so a sender
// keeps within a window of those that its peer has not yet taken.
//
// Every packet tells what its sender has taken. A packet is sent for that alone only to a peer that
// has said that it is waiting: one that came after the peer had exited could reset a connection,
// and lose what the peer had sent.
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

  // The next message may be of any size.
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

  // News may be stale, since packets can overtake each other.
  void hear(uint32_t taken) {
    if (taken - taken_ > sent_ - taken_) return;
    for (; taken_ != taken; ++taken_) {
      held_.bytes -= loads_[taken_ % kWindowMessages].bytes;
      held_.inline_bytes -= loads_[taken_ % kWindowMessages].inline_bytes;
    }
  }

  bool has_pleaded() const { return pleaded_at_ == taken_; }
  void note_plea() { pleaded_at_ = taken_; }

 private:
  struct Load {
    size_t bytes = 0;
    size_t inline_bytes = 0;
  };

  const size_t most_inline_bytes_;
  uint32_t sent_ = 0;
  uint32_t taken_ = 0;
  std::optional<uint32_t> pleaded_at_;
  Load held_;
  std::array<Load, kWindowMessages> loads_;
};

class ReceiveWindow {
 public:
  bool admits(uint32_t sequence) const { return sequence - taken_ < kWindowMessages; }
  uint32_t taken() const { return taken_; }

  void note_arrival() { ++arrived_; }
  void note_taking() { ++taken_; }

  // If later news is on its way, the plea is answered already.
  void hear_plea(uint32_t heard) { pleaded_ = pleaded_ || heard == told_; }

  // Waiting for half keeps credits few.
  bool owes_credit() const {
    return pleaded_ && taken_ != told_ && taken_ - told_ >= arrived_ - taken_;
  }

  // A packet has left with `taken`.
  void note_telling() {
    if (told_ != taken_) pleaded_ = false;
    told_ = taken_;
  }

 private:
  uint32_t arrived_ = 0;
  uint32_t taken_ = 0;
  uint32_t told_ = 0;
  bool pleaded_ = false;
};

}  // namespace convoke::fabric
