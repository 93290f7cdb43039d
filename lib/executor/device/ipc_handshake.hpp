// How two ranks on one host find out whether each can map the other's outbox. It does no I/O.
//
// Each sends its handle, maps the other's, and replies with the outcome. The driver may block the
// mapping until a stream is released, and that stream may be waiting for this very call. So after a
// timeout the reply is `late`, and the pair stages its data through host memory for the time being.
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/time.hpp"
#include "memory/device.hpp"

namespace convoke {

class IpcHandshake {
 public:
  enum class Answer : uint8_t { mapped, failed, late };

  // True if this rank has yet to send its handle, which it must then do.
  bool take_turn_to_offer() { return !std::exchange(has_offered_, true); }

  void on_offer(Device& device, const MemoryHandle& handle) {
    if (!memory_ && !mapping_.valid()) mapping_ = device.import(handle);
    answer_due_ = from_now(kLongestMapping);
  }

  void on_answer(Answer answer) { peers_answer_ = answer; }

  // The reply to send now, if any. With `corrects`, a `late` reply is followed by the real outcome
  // once the mapping has finished.
  std::optional<Answer> take_answer(bool corrects) {
    if (!answer_due_ && !(corrects && own_answer_ == Answer::late)) return std::nullopt;
    if (mapping_.valid() && mapping_.wait_for(Duration::zero()) == std::future_status::ready) {
      memory_ = mapping_.get();
    }
    if (!memory_ && (!answer_due_ || Clock::now() < answer_due_)) return std::nullopt;
    answer_due_.reset();
    own_answer_ = !memory_                 ? Answer::late
                  : memory_->bytes.empty() ? Answer::failed
                                           : Answer::mapped;
    return own_answer_;
  }

  // Both ranks must call it, with no message in flight between them.
  void restart_if_late() {
    if (own_answer_ != Answer::late && peers_answer_ != Answer::late) return;
    has_offered_ = false;
    own_answer_ = peers_answer_ = std::nullopt;
  }

  bool awaits_answer() const { return has_offered_ && !peers_answer_; }

  // Null until both have answered.
  std::optional<bool> works() const {
    if (!own_answer_ || !peers_answer_) return std::nullopt;
    return own_answer_ == Answer::mapped && peers_answer_ == Answer::mapped;
  }

  // Why IPC cannot be used, for the log. Empty if nothing is known to prevent it.
  std::string obstacle() const {
    if (own_answer_ == Answer::failed)
      return "one cannot map the other's memory: " + memory_->problem;
    if (peers_answer_ == Answer::failed) return "one cannot map the other's memory";
    const bool is_late = own_answer_ == Answer::late || peers_answer_ == Answer::late;
    return is_late ? "the driver was slow to map the other's memory" : "";
  }

  // Throws unless these bytes of the peer's allocation have been mapped.
  const std::byte* peer_memory(uint64_t offset, uint64_t bytes) const {
    if (!memory_ || offset > memory_->bytes.size() || bytes > memory_->bytes.size() - offset) {
      fail(CONVOKE_ERROR_SYSTEM, "a peer's message lies outside its GPU workspace");
    }
    return memory_->bytes.data() + offset;
  }

 private:
  static constexpr Duration kLongestMapping = std::chrono::seconds(2);

  bool has_offered_ = false;
  std::future<std::shared_ptr<ImportedMemory>> mapping_;
  std::shared_ptr<ImportedMemory> memory_;
  std::optional<Time> answer_due_;
  std::optional<Answer> own_answer_;
  std::optional<Answer> peers_answer_;
};

}  // namespace convoke
