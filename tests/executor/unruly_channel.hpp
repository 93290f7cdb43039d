// An in-process transport that is as awkward as the Channel contract allows. It holds one message,
// reads the sender's buffer late and in fragments, lends it wherever it may, and often does nothing
// at all.
#pragma once

#include <algorithm>
#include <optional>
#include <random>
#include <vector>

#include "transports/transport.hpp"
#include "transports/zero_copy.hpp"

namespace convoke::test {

// One direction.
struct Wire {
  std::optional<Message> message;
  size_t bytes_moved = 0;
  bool taken = false;  // the sender has not heard yet
};

class UnrulyChannel final : public Channel, public Lender {
 public:
  UnrulyChannel(Wire& out, Wire& in, std::mt19937& random) : out_(out), in_(in), random_(random) {}

  size_t send(std::span<const Message> queue) override {
    if (dawdles()) return 0;
    if (std::exchange(out_.taken, false)) return 1;
    if (!out_.message) out_ = {queue.front()};
    return 0;
  }

  const Header* peek() override {
    if (!header_ && in_.message && !dawdles()) header_ = in_.message->header;
    return header_ ? &*header_ : nullptr;
  }

  const std::byte* borrow() override {
    is_loan_ = in_.message->lending != Lending::none && header_->size > 0;
    if (is_loan_) return in_.message->data;
    lent_.resize(header_->size + 1);
    return move_fragment(lent_.data()) ? lent_.data() : nullptr;
  }

  std::byte* claim() override {
    if (!is_loan_ || in_.message->lending != Lending::to_overwrite || dawdles()) return nullptr;
    ++claims;
    return const_cast<std::byte*>(in_.message->data);
  }

  void release() override {
    if (std::exchange(is_loan_, false)) in_ = {.taken = true};
    header_.reset();
    std::ranges::fill(lent_, std::byte{0xdd});
  }

  size_t receive(std::span<const Receive> queue) override {
    if (peek() == nullptr) return 0;
    check_header(*header_, queue.front().header);
    if (!move_fragment(queue.front().data)) return 0;
    release();
    return 1;
  }

  bool closed(Check /*check*/) override { return false; }
  pollfd arm(Interest /*interest*/) override { return {-1, 0, 0}; }
  void disarm(short /*ready_events*/) override {}

  static inline size_t claims = 0;

 private:
  bool dawdles() { return random_() % 3 == 0; }

  bool move_fragment(std::byte* destination) {
    const size_t size = std::min<size_t>(header_->size - in_.bytes_moved, random_() % 128);
    std::copy_n(in_.message->data + in_.bytes_moved, size, destination + in_.bytes_moved);
    in_.bytes_moved += size;
    if (in_.bytes_moved < header_->size) return false;
    in_ = {.taken = true};
    return true;
  }

  Wire& out_;
  Wire& in_;
  std::mt19937& random_;
  std::optional<Header> header_;
  std::vector<std::byte> lent_;
  bool is_loan_ = false;
};

}  // namespace convoke::test
