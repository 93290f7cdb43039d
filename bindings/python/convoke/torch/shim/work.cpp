#include "work.hpp"

#include <algorithm>

namespace convoke::pytorch {

Work::~Work() {
  for (const auto& operation : operations_) operation->abandon();
}

bool Work::wait(Milliseconds timeout) {
  const auto limit = timeout > kNoTimeout ? std::optional(timeout) : std::nullopt;
  for (const auto& operation : operations_) operation->wait(limit);
  c10d::Work::synchronize();  // which takes it off the functional collectives' list
  return true;
}

void Work::synchronize() { wait(kNoTimeout); }

bool Work::isCompleted() {
  return std::ranges::all_of(operations_, [](const auto& operation) { return operation->test(); });
}

std::exception_ptr Work::exception() const {
  for (const auto& operation : operations_) {
    if (std::exception_ptr error = operation->error()) return error;
  }
  return nullptr;
}

int Work::sourceRank() const {
  TORCH_CHECK(opType_ == c10d::OpType::RECV || opType_ == c10d::OpType::RECVANYSOURCE,
              "only a receive has a source");
  operations_[0]->await_or_abort();  // on a stream, the wait has not blocked
  return operations_[0]->source();
}

Tensors Work::result() {
  Tensors all;
  for (const auto& operation : operations_) {
    all.insert(all.end(), operation->outputs().begin(), operation->outputs().end());
  }
  return all;
}

Future Work::getFuture() {
  if (operations_.size() == 1) return operations_[0]->future();
  c10::List<Future> parts(c10::FutureType::create(c10::ListType::ofTensors()));
  for (const auto& operation : operations_) parts.push_back(operation->future());
  Future whole = make_future(operations_.empty() ? at::kCPU : operations_[0]->device());
  c10::collectAll(parts)->addCallback([whole, outputs = result()](c10::ivalue::Future& all) {
    all.hasError() ? whole->setError(all.exception_ptr()) : whole->markCompleted(outputs);
  });
  return whole;
}

// A program's callbacks may make collectives, so they run as those of getFuture do. The flight
// recorder puts one on every call, which must neither wake a thread nor hold up later calls.
Future Work::getFutureResult() {
  if (std::exchange(is_asked_by_recorder_, false) && operations_.size() == 1) {
    return operations_[0]->ending();
  }
  Future result = c10::make_intrusive<c10::ivalue::Future>(c10::IntType::get());
  getFuture()->addCallback([result, operations = operations_](c10::ivalue::Future& outputs) {
    using enum c10d::WorkResult;
    const bool timed_out = std::ranges::any_of(operations, &Operation::timed_out);
    const c10d::WorkResult code = !outputs.hasError() ? SUCCESS : timed_out ? TIMEOUT : COMM_ERROR;
    result->markCompleted(static_cast<int64_t>(code));
  });
  return result;
}

void Work::abort() {
  for (const auto& operation : operations_) operation->group().abort();
}

}  // namespace convoke::pytorch
