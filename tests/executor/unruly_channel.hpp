// In-process transports that are as awkward as the contracts allow. They hold one message, read the
// sender's buffer late and in fragments, and often do nothing at all.
#pragma once

#include <algorithm>
#include <optional>
#include <random>
#include <vector>

#include "algorithms/tiling.hpp"
#include "transports/transport.hpp"
#include "transports/zero_copy.hpp"

namespace convoke::test {

// One direction.
struct Wire {
  void mark_taken() {
    message.reset();
    bytes_moved = 0;
    taken = true;
  }

  std::optional<Message> message;
  size_t bytes_moved = 0;
  bool taken = false;  // the sender has not heard yet
  Sent sent;
};

// It spoils a destination as soon as that is posted, since a NIC could write there at any time.
class UnrulyChannel : public Channel {
 public:
  UnrulyChannel(Wire& out, Wire& in, std::mt19937& random) : out_(out), in_(in), random_(random) {}

  size_t send(std::span<const Message> queue) override {
    if (dawdles()) return 0;
    if (std::exchange(out_.taken, false)) return 1;
    if (out_.message) return 0;
    out_.message = queue.front();
    out_.sent = {out_.sent.messages + 1, out_.sent.bytes + queue.front().header.size};
    return 0;
  }

  const Header* peek() override {
    if (!header_ && in_.message && !dawdles()) header_ = in_.message->header;
    return header_ ? &*header_ : nullptr;
  }

  size_t receive(std::span<const Receive> queue) override {
    if (peek() == nullptr) return 0;
    check_header(*header_, queue.front().header);
    for (; spoiled_ < queue.size(); ++spoiled_) {
      std::fill_n(queue[spoiled_].data, queue[spoiled_].header.size, std::byte{0xee});
    }
    if (!move_fragment(queue.front().data)) return 0;
    header_.reset();
    --spoiled_;
    return 1;
  }

  bool closed(Check /*check*/) override { return false; }
  pollfd arm(Interest /*interest*/) override { return {-1, 0, 0}; }
  void disarm(short /*ready_events*/) override {}

 protected:
  bool dawdles() { return random_() % 3 == 0; }

  bool move_fragment(std::byte* destination) {
    const size_t size = std::min<size_t>(header_->size - in_.bytes_moved, random_() % 128);
    std::copy_n(in_.message->data + in_.bytes_moved, size, destination + in_.bytes_moved);
    in_.bytes_moved += size;
    if (in_.bytes_moved < header_->size) return false;
    in_.mark_taken();
    return true;
  }

  Wire& out_;
  Wire& in_;
  std::optional<Header> header_;

 private:
  std::mt19937& random_;
  size_t spoiled_ = 0;
};

// It lends the sender's buffer wherever it may.
class UnrulyZeroCopyChannel final : public UnrulyChannel, public ZeroCopyReader, public LocalPeer {
 public:
  using UnrulyChannel::UnrulyChannel;

  const std::byte* view() override {
    is_zero_copy_ = in_.message->zero_copy != ZeroCopy::none && header_->size > 0;
    if (is_zero_copy_) return in_.message->data;
    payload_copy_.resize(header_->size + 1);
    return move_fragment(payload_copy_.data()) ? payload_copy_.data() : nullptr;
  }

  std::byte* begin_overwrite() override {
    if (!is_zero_copy_ || in_.message->zero_copy != ZeroCopy::to_overwrite || dawdles())
      return nullptr;
    ++claims;
    return const_cast<std::byte*>(in_.message->data);
  }

  void release() override {
    if (std::exchange(is_zero_copy_, false)) in_.mark_taken();
    header_.reset();
    std::ranges::fill(payload_copy_, std::byte{0xdd});
  }

  void await_overwrite(Time /*limit*/) noexcept override {}
  void show_cpu(int /*cpu*/) override {}
  std::optional<int> peer_cpu() const override { return std::nullopt; }

  static inline size_t claims = 0;

 private:
  std::vector<std::byte> payload_copy_;
  bool is_zero_copy_ = false;
};

}  // namespace convoke::test
