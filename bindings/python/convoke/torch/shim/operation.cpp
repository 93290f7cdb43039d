#include "operation.hpp"

#include <c10/core/StreamGuard.h>

#include <algorithm>

#include "backlog.hpp"
#include "devices.hpp"
#include "jobs.hpp"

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

// Gives a function that starts the operation. It keeps the operation alive, and does not throw.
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
  if (order_ && !limit) {
    order_current_stream();
    if (!has_ended()) return;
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
  if (failure_) throw *failure_;
  if (order_ && limit) order_current_stream();
}

// The first stream to wait also copies the results to the caller's tensors.
void Operation::order_current_stream(bool is_held) {
  const c10::Stream stream = current_stream(device());
  Tensors released;  // freed outside the lock, since that may take the GIL
  {
    const std::lock_guard lock(mutex_);
    if (settled_ || order_->follower()) return order_->make_wait(stream);
    if (!is_held) group_->check(order_->hold(stream, requests_.back()));
    has_copied_on_stream_ = staging_.must_deliver();
    staging_.deliver();
    released = staging_.release();
    order_->set_follower(stream, released);
    is_awaited_by_stream_ = true;
  }
  if (!is_collective_) watch();
}

bool Operation::test() {
  if (!ends_within({})) return false;
  conclude();
  was_told_complete_ = true;
  note_failure();
  return !has_copied_on_stream_ || order_->has_follower_arrived();
}

Future Operation::future(const Tensors& outputs) {
  if (const std::lock_guard lock(mutex_); !has_future_) {
    outputs_ = outputs;
    future_ = make_future(device());
    future_id_ = Sequence::new_id();
    if (is_collective_) group_->sequence().expect_callbacks(future_id_, future_);
    has_future_ = true;
  }
  ends_within({}) ? conclude() : watch();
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
    } catch (const Failure& failure) {
      failure_.emplace(failure);
    } catch (const c10::Error& error) {
      failure_.emplace(error.msg());
    } catch (const std::exception& error) {
      failure_.emplace(error.what());
    }
    if (end_profile_) end_profile_();
    released = staging_.release();
    settled_ = true;
    note_failure();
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
  if (!is_collective_) Backlog::instance().add(shared_from_this());
  // The reference moves into the job, since freeing the tensors may take the GIL.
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

// Arranges for `ending_` to complete when the last request ends.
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

// A collective that a stream waits for has nothing left to do, so a later call settles it.
void Operation::abandon() {
  is_abandoned_ = true;
  if (settled_) return note_failure();
  if (has_thrown_ || !is_collective_ || !is_awaited_by_stream_) watch();
}

std::exception_ptr Operation::error() const {
  if (!settled_ || !failure_) return nullptr;
  failure_->mark_seen();
  return std::make_exception_ptr(*failure_);
}

// A receive may be posted for a message that never comes. That is no failure, unless the program
// has been led to read its tensor.
void Operation::note_failure() const {
  if (!failure_ || has_thrown_) return;
  const bool never_came = is_receive_ && (has_request_with(CONVOKE_ERROR_PEER_LOST) ||
                                          has_request_with(CONVOKE_ERROR_ABORTED));
  if (never_came && !is_awaited_by_stream_ && !was_told_complete_) return;
  const bool is_orphaned = is_awaited_by_stream_ || (is_abandoned_ && !has_future_);
  UnseenFailures::instance().add(group_->id(), *failure_, is_orphaned);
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
  if (!order_) return staging_.deliver();
  if (!staging_.must_deliver()) return;

  // No stream has waited for it, so the caller's stream makes the copies.
  const c10::StreamGuard guard(order_->caller());
  staging_.deliver();
  order_->set_follower(order_->caller(), {});
  has_copied_on_stream_ = true;
}

// A future makes its users wait for the stream that is current when it completes.
void Operation::publish() {
  if (published_.exchange(true)) return future_->wait();
  group_->sequence().run_callbacks(future_id_, [this] {
    if (failure_) return future_->setError(std::make_exception_ptr(*failure_));
    const c10::OptionalStreamGuard guard(has_copied_on_stream_ ? order_->follower() : std::nullopt);
    future_->markCompleted(c10::IValue(outputs_));
  });
}

}  // namespace convoke::pytorch
