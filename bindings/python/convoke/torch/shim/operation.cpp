#include "operation.hpp"

#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>

#include "backlog.hpp"
#include "jobs.hpp"
#include "versions.hpp"

namespace convoke::pytorch {

Future make_future(at::Device device) {
  std::vector<at::Device> devices;
  if (!device.is_cpu()) devices.push_back(device);
  return c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(), std::move(devices));
}

Operation::~Operation() {
  for (convoke_request* request : requests_) convoke_request_free(request);
  for (const convoke_op op : own_ops_) convoke_op_destroy(group_->share_if_open().get(), op);
}

void Operation::start() {
  const Comm comm = group_->share();
  for (const LibraryCall& call : std::exchange(calls_, {})) {
    staging_.await_inputs(requests_.size());
    convoke_request* request = nullptr;
    convoke_options options = options_;
    options.request = &request;
    group_->check(call(comm.get(), &options));
    requests_.push_back(request);
  }
}

void Operation::start_in_its_turn() { group_->sequence().defer(deferred_start()); }

// Waiting for the device here would keep the caller from giving it more work.
void Operation::start_after_downloads() {
  const auto job = [this, start = deferred_start()] {
    start();
    group_->sequence().pass_turn();
    if (staging_.delivers_pieces()) deliver_pieces();
  };
  group_->sequence().defer_and_hold([job] { run_later(job); });
}

// Gives a function that starts the operation. It shares the operation, and does not throw.
std::function<void()> Operation::deferred_start() {
  const auto started = std::make_shared<std::promise<void>>();
  deferred_start_ = started->get_future();
  watch();
  return [this, self = shared_from_this(), started] {
    try {
      start();
      started->set_value();
    } catch (const std::exception&) {
      started->set_exception(std::current_exception());
    }
    Backlog::instance().add(self);
    complete_ending();
  };
}

// The last piece is left to `settle`.
void Operation::deliver_pieces() {
  for (size_t call = 0; call + 1 < requests_.size(); ++call) {
    if (convoke_request_wait(requests_[call], CONVOKE_NO_TIMEOUT) != CONVOKE_OK) return;
    const std::lock_guard lock(mutex_);
    if (!settled_) staging_.deliver_piece(call);
  }
}

void Operation::wait(std::optional<Milliseconds> limit) {
  if (is_on_stream()) {
    hold_current_stream();
    if (!limit && !ends_within({})) return;
  }
  // Left pending, a receive that its caller has given up on would take a later one's message.
  const auto longest = limit ? limit : patience_;
  const auto ends = [this](Milliseconds slice) { return ends_within(slice); };
  if (!(is_collective_ || limit ? wait_interruptibly(ends, longest) : await_or_abort(longest))) {
    if (!limit) group_->abort();
    const std::string peer = peer_ ? c10::str(" for rank ", group_->global_rank(*peer_)) : "";
    fail(c10::str(name_, " timed out after waiting ", longest->count(), " ms", peer,
                  limit ? "" : kTimeoutHint, group_->in_words_of_gloo(CONVOKE_ERROR_TIMEOUT)));
  }
  conclude();
  if (error_) std::rethrow_exception(error_);
}

bool Operation::test() {
  if (!ends_within({})) return false;
  conclude();
  return true;
}

Future Operation::future() {
  if (const std::lock_guard lock(mutex_); !has_future_) {
    future_ = make_future(device());
    future_id_ = Sequence::new_id();
    is_collective_ ? group_->sequence().expect_callbacks(future_id_, future_)
                   : Backlog::instance().add(shared_from_this());
    has_future_ = true;
  }
  if (!test()) watch();
  return future_;
}

bool Operation::ends_within(Milliseconds limit) const {
  if (!has_started(limit)) return false;
  if (requests_.empty()) return true;
  if (convoke_request_wait(requests_.back(), limit.count()) == CONVOKE_PENDING) return false;
  for (convoke_request* request : requests_) convoke_request_wait(request, CONVOKE_NO_TIMEOUT);
  return true;
}

bool Operation::has_ended() const { return has_started() && !has_request_with(CONVOKE_PENDING); }

bool Operation::await_or_abort(std::optional<Milliseconds> limit) const try {
  return wait_interruptibly([this](Milliseconds slice) { return ends_within(slice); }, limit);
} catch (const std::exception&) {
  group_->abort();
  ends_within(Milliseconds(CONVOKE_NO_TIMEOUT));
  throw;
}

void Operation::settle() {
  Tensors released;  // freed outside the lock, since that may take the GIL
  if (const std::lock_guard lock(mutex_); !settled_) {
    try {
      check_and_deliver();
    } catch (const std::exception&) {
      error_ = std::current_exception();
    }
    if (end_profile_) end_profile_();
    released = staging_.release();
    settled_ = true;
  }
  // A callback might wait for the operation that this thread has yet to conclude.
  if (has_future_ && !may_have_callbacks(*future_)) publish();
}

void Operation::conclude() {
  Backlog& backlog = Backlog::instance();
  backlog.settle_ended();
  if (is_receive()) backlog.settle_earlier_receives(*this);
  settle();
  if (!is_collective_) backlog.remove_message(*this);
  if (has_future_) publish();
}

void Operation::watch() {
  if (watched_.exchange(true)) return;
  // The share moves into the job, since freeing the tensors may take the GIL.
  ending()->addCallback([self = shared_from_this()](c10::ivalue::Future& /*ending*/) mutable {
    if (!self->is_collective()) Backlog::instance().note_end(self);
    run_later([operation = std::move(self)] {
      operation->ends_within(Milliseconds(CONVOKE_NO_TIMEOUT));
      operation->conclude();
    });
  });
}

const Future& Operation::ending() {
  const std::lock_guard lock(ending_mutex_);  // std::call_once would make a system call
  if (!ending_) {
    ending_ = c10::make_intrusive<c10::ivalue::Future>(c10::IntType::get());
    if (!deferred_start_.valid()) complete_ending();
  }
  return ending_;
}

// Has `ending_` completed when the last request ends.
void Operation::complete_ending() {
  const auto on_end = [](void* context, convoke_status status) {
    using enum c10d::WorkResult;
    const c10d::WorkResult result = status == CONVOKE_OK              ? SUCCESS
                                    : status == CONVOKE_ERROR_TIMEOUT ? TIMEOUT
                                                                      : COMM_ERROR;
    Future::reclaim(static_cast<c10::ivalue::Future*>(context))
        ->markCompleted(static_cast<int64_t>(result));
  };
  void* share = Future(ending_).release();
  if (!requests_.empty()) {
    convoke_request_on_completion(requests_.back(), on_end, share);
  } else {
    on_end(share, deferred_start_.valid() ? CONVOKE_ERROR_INVALID_ARGUMENT : CONVOKE_OK);
  }
}

void Operation::abandon() {
  if (!settled_) watch();
}

bool Operation::has_started(Milliseconds limit) const {
  return !deferred_start_.valid() || deferred_start_.wait_for(limit) == std::future_status::ready;
}

bool Operation::has_request_with(convoke_status status) const {
  return std::ranges::any_of(requests_, [status](const convoke_request* request) {
    convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
    convoke_request_outcome(request, &outcome);
    return outcome.status == status;
  });
}

void Operation::check_and_deliver() {
  if (deferred_start_.valid()) deferred_start_.get();  // which throws if it was refused
  for (convoke_request* request : requests_) group_->check(convoke_request_test(request));
  if (expected_count_ && envelope_.count != *expected_count_) {
    fail(c10::str("mismatch: rank ", group_->global_rank(source()), " sent ", envelope_.count,
                  " elements to a recv of ", *expected_count_));
  }
  staging_.deliver();
}

void Operation::publish() {
  if (published_.exchange(true)) return future_->wait();
  group_->sequence().run_callbacks(future_id_, [this] {
    if (error_) return future_->setError(error_);
    if (delivered_) delivered_->synchronize();
    future_->markCompleted(c10::IValue(outputs_));
  });
}

c10::Stream Operation::current_stream() const {
  return c10::impl::VirtualGuardImpl(device().type()).getStream(device());
}

void Operation::hold_current_stream() const {
  const c10::Stream stream = current_stream();
  if (delivered_) return delivered_->block(stream);
  if (requests_.empty()) return;
  group_->check(convoke_request_hold_stream(requests_.back(), native_handle(stream)));
}

}  // namespace convoke::pytorch
