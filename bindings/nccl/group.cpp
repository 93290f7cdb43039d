#include "group.hpp"

#include <exception>
#include <utility>

#include "errors.hpp"

namespace convoke::nccl {
namespace {

// Plain values, so that a program's static destructors can still call after the thread's have run.
thread_local int depth = 0;
thread_local std::vector<Batch::Call>* deferred = nullptr;

// The group's calls, once its outermost level has ended.
std::vector<Batch::Call> end_group() {
  if (depth == 0) throw Failure(Result::invalid_usage, "this thread has no group to end");
  if (--depth > 0) return {};
  const std::unique_ptr<std::vector<Batch::Call>> calls(std::exchange(deferred, nullptr));
  return std::move(*calls);
}

}  // namespace

Result Batch::submit(Call call) {
  if (depth == 0) return run({std::move(call)});
  deferred->push_back(std::move(call));
  return Result::success;
}

Result Batch::run(const std::vector<Call>& calls) {
  std::exception_ptr first_failure;
  const auto attempt = [&](auto step) {
    try {
      step();
    } catch (...) {
      if (!first_failure) first_failure = std::current_exception();
    }
  };

  Batch batch;
  for (const Call& call : calls) attempt([&] { call(batch); });
  for (const Entry& entry : batch.holds_) {
    attempt([&] {
      const Gpu::Scope scope(entry.comm->gpu());
      check(convoke_request_hold_stream(entry.request.get(), entry.stream));
    });
  }
  for (const Entry& entry : batch.waits_) {
    attempt([&] { check(convoke_request_wait(entry.request.get(), CONVOKE_NO_TIMEOUT)); });
  }
  if (first_failure) std::rethrow_exception(first_failure);
  return batch.result_;
}

void Batch::hold(const Communicator::Ptr& comm, const Request& request, Stream stream) {
  comm->track(request, false);
  holds_.push_back({comm, request, stream});
}

void Batch::await(const Communicator::Ptr& comm, const Request& request) {
  comm->track(request, true);
  if (comm->blocking()) {
    block_on(comm, request);
  } else {
    result_ = Result::in_progress;
  }
}

void Batch::block_on(const Communicator::Ptr& comm, const Request& request) {
  waits_.push_back({comm, request});
}

extern "C" {

Result ncclGroupStart() {
  return guarded([] {
    if (depth == 0) deferred = new std::vector<Batch::Call>;
    ++depth;
  });
}
PROFILING_TWIN(ncclGroupStart);

Result ncclGroupEnd() {
  return guarded([] { return Batch::run(end_group()); });
}
PROFILING_TWIN(ncclGroupEnd);

// Drops the group's calls. The C ABI has no estimate of their time.
Result ncclGroupSimulateEnd(Simulation* simulation) {
  return guarded([&] {
    end_group();
    if (required(simulation, "simInfo").preamble.magic != Simulation::kMagic) {
      refuse("simInfo does not start from NCCL_SIM_INFO_INITIALIZER");
    }
    simulation->estimated_time = Simulation::kUnknownTime;
  });
}
PROFILING_TWIN(ncclGroupSimulateEnd);

}  // extern "C"
}  // namespace convoke::nccl
