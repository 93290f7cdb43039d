#include "handles.hpp"

void convoke_comm::remember(const std::string& message) const {
  if (is_inherited()) return;  // its lock may have been held at the fork
  const std::lock_guard lock(mutex);
  last_error = message;
}

std::thread convoke_comm::take_agreer() {
  const std::lock_guard lock(mutex);
  return std::move(agreer);
}

namespace convoke::abi {

Communicator::Ptr CommunicatorSlot::share() const {
  const std::lock_guard lock(mutex_);
  return communicator_;
}

void CommunicatorSlot::deliver(Communicator::Ptr communicator) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  if (stop_.stop_requested()) communicator->abort();
  communicator_ = std::move(communicator);
  ready_.store(communicator_.get(), std::memory_order_release);
}

void CommunicatorSlot::abort() {
  stop_.request_stop();
  if (const Communicator::Ptr communicator = share()) communicator->abort();
}

bool CommunicatorSlot::close() {
  stop_.request_stop();
  std::unique_lock lock(mutex_);
  if (std::exchange(closed_, true)) return false;
  ready_ = nullptr;
  const Communicator::Ptr communicator = std::move(communicator_);
  lock.unlock();
  if (communicator) communicator->close();
  return true;
}

void refuse_handle(const convoke_comm* comm) {
  if (required(comm, "comm").is_inherited()) {
    refuse("the communicator was created before a fork, and belongs to the parent process");
  }
  if (!comm->creation || comm->creation->status() == CONVOKE_OK) {
    refuse("the communicator is being destroyed");
  }
  if (const Error* error = comm->creation->error()) {
    throw Error(error->status, "the communicator's creation failed: " + error->message,
                error->ranks_at_fault);
  }
  refuse("the communicator is not created yet: wait for its request first");
}

constexpr uint32_t kStreamFlags = CONVOKE_OPTION_STREAM | CONVOKE_OPTION_AFTER_STREAM;

void Options::read(const convoke_options* given, bool takes_stream) {
  constexpr uint32_t kFlags =
      kStreamFlags | CONVOKE_OPTION_EXACT | CONVOKE_OPTION_AWAITED | CONVOKE_OPTION_ONE_KERNEL;
  const auto options = read_struct(given, kFlags, "options");
  asynchronous = options.request != nullptr;
  if (asynchronous) outlet = RequestOutlet(options.request);
  exact = (options.flags & CONVOKE_OPTION_EXACT) != 0;
  awaited = (options.flags & CONVOKE_OPTION_AWAITED) != 0;
  algorithm = options.algorithm;
  if (options.timeout_ms != 0) timeout = read_timeout(options.timeout_ms);
  if ((options.flags & (kStreamFlags | CONVOKE_OPTION_ONE_KERNEL)) == 0) return;
  read_stream(options, takes_stream);
}

[[gnu::noinline]] void Options::read_stream(const convoke_options& options, bool takes_stream) {
  const bool holds = (options.flags & CONVOKE_OPTION_STREAM) != 0;
  const bool one_kernel = (options.flags & CONVOKE_OPTION_ONE_KERNEL) != 0;
  if (one_kernel && !holds) refuse("CONVOKE_OPTION_ONE_KERNEL needs CONVOKE_OPTION_STREAM");
  if ((options.flags & kStreamFlags) == kStreamFlags) {
    refuse("options set both CONVOKE_OPTION_STREAM and CONVOKE_OPTION_AFTER_STREAM");
  }
  if (!holds && !asynchronous) refuse("CONVOKE_OPTION_AFTER_STREAM needs a request");
  if (!takes_stream) {
    fail(CONVOKE_ERROR_UNSUPPORTED, "agreeing, or making a group, cannot be ordered on a stream");
  }
  stream = {options.stream, holds, one_kernel, /*has_request=*/asynchronous};
  asynchronous = true;
}

void Options::hand_back_failure(const Request& request) {
  if (const Error* error = request.error()) throw Error(*error);
}

}  // namespace convoke::abi
