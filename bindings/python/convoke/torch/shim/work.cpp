#include "work.hpp"

#include <c10/core/StreamGuard.h>

#include <algorithm>

namespace convoke::pytorch {

Work::~Work() {
  for (const Part& part : parts_) part.operation->abandon();
}

bool Work::wait(Milliseconds timeout) {
  const auto limit = timeout > kNoTimeout ? std::optional(timeout) : std::nullopt;
  for (const Part& part : parts_) part.operation->wait(limit);
  c10d::Work::synchronize();  // which takes it off the functional collectives' list
  return true;
}

void Work::synchronize() { wait(kNoTimeout); }

bool Work::isCompleted() {
  return std::ranges::all_of(parts_, [](const Part& part) { return part.operation->test(); });
}

std::exception_ptr Work::exception() const {
  for (const Part& part : parts_) {
    if (std::exception_ptr error = part.operation->error()) return error;
  }
  return nullptr;
}

int Work::sourceRank() const {
  TORCH_CHECK(opType_ == c10d::OpType::RECV || opType_ == c10d::OpType::RECVANYSOURCE,
              "only a receive has a source");
  parts_[0].operation->await_or_abort();  // on a stream, the wait has not blocked
  return parts_[0].operation->source();
}

Tensors Work::result() {
  Tensors all;
  for (const Part& part : parts_) all.insert(all.end(), part.outputs.begin(), part.outputs.end());
  return all;
}

// A message may be posted long before its peer's call, and must not block a stream for so long.
// Programs that were written for Gloo expect a future to bring its call's failure.
Future Work::getFuture() {
  const auto can_complete_now = [](const Part& part) {
    const Operation& operation = *part.operation;
    return operation.is_on_stream() && operation.is_collective() &&
           !operation.group().stands_in_for_gloo();
  };
  const bool completes_now = !parts_.empty() && std::ranges::all_of(parts_, can_complete_now);
  return completes_now ? future_on_stream() : future_on_host();
}

// It is complete at once, and makes its users wait for a stream that waits for the operations.
Future Work::future_on_stream() {
  const Operation& first = *parts_[0].operation;
  const c10::StreamGuard guard(first.group().stream_for_futures(first.device()));
  Future future = make_future(first.device());
  try {
    for (const Part& part : parts_) part.operation->wait(std::nullopt);
    future->markCompleted(result());
  } catch (const Failure&) {
    future->setError(std::current_exception());
  }
  return future;
}

Future Work::future_on_host() {
  if (parts_.size() == 1) return parts_[0].operation->future(parts_[0].outputs);
  c10::List<Future> futures(c10::FutureType::create(c10::ListType::ofTensors()));
  for (const Part& part : parts_) futures.push_back(part.operation->future(part.outputs));
  Future whole = make_future(parts_.empty() ? at::kCPU : parts_[0].operation->device());
  c10::collectAll(futures)->addCallback([=, outputs = result()](c10::ivalue::Future& all) {
    if (all.hasError()) return whole->setError(all.exception_ptr());
    for (const Future& future : futures.vec()) future->wait();  // which orders the current stream
    whole->markCompleted(outputs);
  });
  return whole;
}

// A program's callbacks may make collectives, so they run as those of getFuture do. The flight
// recorder puts one on every call, which must neither wake a thread nor hold up later calls.
Future Work::getFutureResult() {
  if (std::exchange(is_asked_by_recorder_, false) && parts_.size() == 1) {
    return parts_[0].operation->ending();
  }
  Future result = c10::make_intrusive<c10::ivalue::Future>(c10::IntType::get());
  future_on_host()->addCallback([result, parts = parts_](c10::ivalue::Future& outputs) {
    using enum c10d::WorkResult;
    bool timed_out = false;
    for (const Part& part : parts) {
      timed_out |= part.operation->error() && part.operation->timed_out();
    }
    const c10d::WorkResult code = !outputs.hasError() ? SUCCESS : timed_out ? TIMEOUT : COMM_ERROR;
    result->markCompleted(static_cast<int64_t>(code));
  });
  return result;
}

void Work::abort() {
  for (const Part& part : parts_) part.operation->group().abort();
}

}  // namespace convoke::pytorch
