#include "operation.hpp"

#include <c10/core/impl/VirtualGuardImpl.h>

#include "jobs.hpp"

namespace convoke::pytorch {

Future make_future(at::Device device) {
  std::vector<at::Device> gpus;
  if (device.is_cuda()) gpus.push_back(device);
  return c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::move(gpus));
}

Operation::~Operation() {
  for (convoke_request* request : requests_) convoke_request_free(request);
}

void Operation::wait(std::optional<Milliseconds> limit) {
  if (device().is_cuda()) {
    hold_current_stream();
    if (!limit && !ends_within(0)) return;
  }
  if (const auto longest = limit ? limit : patience_; longest && !ends_within(longest->count())) {
    // Left pending, a receive that its caller has given up on would take a later one's message.
    if (!limit) group_->abort();
    const std::string peer = peer_ ? c10::str(" for rank ", group_->global_rank(*peer_)) : "";
    fail(c10::str(name_, " timed out after waiting ", longest->count(), " ms", peer,
                  limit ? "" : kTimeoutHint));
  }
  conclude();
  if (error_) std::rethrow_exception(error_);
}

bool Operation::test() {
  if (!ends_within(0)) return false;
  conclude();
  return true;
}

Future Operation::future() {
  {
    const std::lock_guard lock(mutex_);
    if (!future_) future_ = make_future(device());
  }
  if (!test()) watch();
  return future_;
}

void Operation::conclude() {
  ends_within(CONVOKE_NO_TIMEOUT);
  Tensors released;  // freed outside the lock, since that may take the GIL
  std::unique_lock lock(mutex_);
  if (!concluded_) {
    try {
      check_and_deliver();
    } catch (...) {
      error_ = std::current_exception();
    }
    if (end_profile_) end_profile_();
    released = staging_.release();
    concluded_ = true;
  }
  if (!future_) return;
  const bool is_first = !std::exchange(published_, true);
  lock.unlock();
  is_first ? publish() : future_->wait();
}

void Operation::watch() {
  if (requests_.empty() || watched_.exchange(true)) return;
  using Share = std::shared_ptr<Operation>;
  const auto on_end = [](void* context, convoke_status /*status*/) {
    const std::unique_ptr<Share> share(static_cast<Share*>(context));
    run_later([operation = std::move(*share)] { operation->conclude(); });
  };
  auto* share = new Share(shared_from_this());
  if (convoke_request_on_completion(requests_.back(), on_end, share) != CONVOKE_OK) delete share;
}

void Operation::abandon() {
  if (!concluded_) watch();
}

std::exception_ptr Operation::error() const { return concluded_ ? error_ : nullptr; }

bool Operation::ends_within(int64_t milliseconds) const {
  if (requests_.empty()) return true;
  if (convoke_request_wait(requests_.back(), milliseconds) == CONVOKE_PENDING) return false;
  for (convoke_request* request : requests_) convoke_request_wait(request, CONVOKE_NO_TIMEOUT);
  return true;
}

void Operation::check_and_deliver() {
  for (convoke_request* request : requests_) group_->check(convoke_request_test(request));
  if (expected_count_ && envelope_.count != *expected_count_) {
    fail(c10::str("mismatch: rank ", group_->global_rank(source()), " sent ", envelope_.count,
                  " elements to a recv of ", *expected_count_));
  }
  staging_.deliver();
}

void Operation::publish() {
  if (error_) return future_->setError(error_);
  if (delivered_) delivered_->synchronize();
  future_->markCompleted(c10::IValue(outputs_));
}

c10::Stream Operation::current_stream() const {
  return c10::impl::VirtualGuardImpl(device().type()).getStream(device());
}

void Operation::hold_current_stream() const {
  const c10::Stream stream = current_stream();
  if (delivered_) return delivered_->block(stream);
  if (requests_.empty()) return;
  group_->check(convoke_request_hold_stream(requests_.back(), stream.native_handle()));
}

}  // namespace convoke::pytorch
