#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/error.hpp"
#include "base/time.hpp"

namespace convoke {

class Device;
class Lane;
class StreamEvent;

// A completion callback that is due. It must be run with no lock held.
struct Notification {
  void run() const noexcept;

  convoke_completion_fn callback = nullptr;
  void* context = nullptr;
  convoke_status status = CONVOKE_OK;
};

// How an asynchronous call ended. Any thread may use it.
class Request {
 public:
  // Whoever waits drives `lane`. Without one, some other thread does the work.
  explicit Request(std::weak_ptr<Lane> lane = {}) : lane_(std::move(lane)) {}

  convoke_status status() const { return status_.load(std::memory_order_acquire); }

  // Null unless the call has failed.
  const Error* error() const { return status() != CONVOKE_PENDING && error_ ? &*error_ : nullptr; }

  convoke_status wait(Duration longest);
  void on_completion(convoke_completion_fn callback, void* context);

  // Makes the stream's later work wait until the call has ended. It calls the driver.
  void hold_stream(Device& device, void* stream);
  bool holds_stream();

  // Makes those streams also wait until the call's own stream has passed the event.
  void follow(std::shared_ptr<StreamEvent> event);
  void release_streams();

  [[nodiscard]] Notification complete(std::optional<Error> error);

 private:
  void release_holds();

  const std::weak_ptr<Lane> lane_;
  std::atomic<convoke_status> status_ = CONVOKE_PENDING;
  std::optional<Error> error_;

  std::mutex mutex_;
  std::condition_variable completed_;
  Notification notification_;
  std::vector<std::shared_ptr<StreamEvent>> holds_;
  bool has_released_ = false;
  std::shared_ptr<StreamEvent> followed_;
};

}  // namespace convoke
