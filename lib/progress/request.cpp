#include "progress/request.hpp"

#include "base/log.hpp"
#include "memory/device.hpp"
#include "progress/lane.hpp"

namespace convoke {

void Notification::run() const noexcept try {
  if (callback != nullptr) callback(context, status);
} catch (...) {
  log(CONVOKE_LOG_WARNING, "a completion callback threw an exception, which was dropped");
}

convoke_status Request::wait(Duration longest) {
  if (status() != CONVOKE_PENDING) return status();
  if (const std::shared_ptr<Lane> lane = lane_.lock()) {
    lane->wait(*this, longest);
  } else {
    std::unique_lock lock(mutex_);
    completed_.wait_until(lock, from_now(longest), [this] { return status() != CONVOKE_PENDING; });
  }
  return status();
}

void Request::on_completion(convoke_completion_fn callback, void* context) {
  std::unique_lock lock(mutex_);
  if (notification_.callback != nullptr) refuse("the request has a completion callback already");
  notification_ = {callback, context, status()};
  const Notification notification = notification_;
  const std::shared_ptr<Lane> lane = lane_.lock();
  lock.unlock();  // from here on, the callback may free this request

  if (notification.status != CONVOKE_PENDING) {
    notification.run();
  } else if (lane) {
    lane->expect_no_caller();
  }
}

void Request::hold_stream(Device& device, void* stream) {
  if (status() == CONVOKE_OK) return;
  const std::shared_ptr<StreamEvent> hold = device.create_event({.holds = true});
  std::unique_lock lock(mutex_);
  holds_.push_back(hold);
  if (has_released_) release_holds();
  lock.unlock();
  if (const std::shared_ptr<Lane> lane = lane_.lock()) lane->expect_no_caller();
  hold->record(stream);
}

bool Request::holds_stream() {
  const std::lock_guard lock(mutex_);
  return !holds_.empty();
}

void Request::follow(std::shared_ptr<StreamEvent> event) {
  const std::lock_guard lock(mutex_);
  followed_ = std::move(event);
}

void Request::release_streams() {
  const std::lock_guard lock(mutex_);
  release_holds();
}

void Request::release_holds() {
  has_released_ = true;
  for (const auto& hold : std::exchange(holds_, {})) hold->release(followed_.get());
}

Notification Request::complete(std::optional<Error> error) {
  const std::lock_guard lock(mutex_);
  error_ = std::move(error);
  notification_.status = error_ ? error_->status : CONVOKE_OK;
  status_.store(notification_.status, std::memory_order_release);
  completed_.notify_all();
  release_holds();
  return notification_;
}

}  // namespace convoke
