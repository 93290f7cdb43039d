#pragma once

#include <atomic>

#include "base/error.hpp"
#include "memory/cuda/task_queue.hpp"

namespace convoke::cuda {

// A launch of the serving kernel. CUDA's own events would need the driver in order to be read.
class Event final : public StreamEvent {
 public:
  Event(Context context, TaskQueue& queue, const Options& options)
      : context_(context), queue_(queue), server_(queue.add_server(options)) {}

  ~Event() override { is_recorded_ ? queue_.release(server_) : queue_.cancel(server_); }

  void record(void* stream) override try {
    const InContext scope(context_);
    queue_.launch(*server_, static_cast<Stream>(stream));
    is_recorded_ = true;
  } catch (...) {
    has_failed_ = true;
    queue_.cancel(server_);
    throw;
  }

  bool reached() const override {
    const bool has_begun = server_->has_begun();
    if (has_failed_) fail(CONVOKE_ERROR_SYSTEM, "a kernel could not be launched on its stream");
    return has_begun;
  }

  bool poison() override {
    if (server_->has_begun()) return false;
    server_->add_ending(Mailbox::kPoisons);
    return !server_->has_begun();
  }

  void release(const StreamEvent* after) override {
    const auto* followed = dynamic_cast<const Event*>(after);
    queue_.release(server_, followed != nullptr ? followed->server_.get() : nullptr);
  }

 private:
  Context context_;
  TaskQueue& queue_;
  const ServerPtr server_;
  std::atomic<bool> is_recorded_ = false;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace convoke::cuda
