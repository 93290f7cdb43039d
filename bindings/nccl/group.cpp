#include "group.hpp"

#include <algorithm>
#include <exception>
#include <utility>

#include "errors.hpp"

namespace convoke::nccl {
namespace {

// Plain values, so that a program's static destructors can still call after the thread's have run.
thread_local int depth = 0;
thread_local std::vector<Batch::Submission>* deferred = nullptr;

// The group's calls, once its outermost level has ended.
std::vector<Batch::Submission> end_group() {
  if (depth == 0) throw Failure(Result::invalid_usage, "this thread has no group to end");
  if (--depth > 0) return {};
  const std::unique_ptr<std::vector<Batch::Submission>> calls(std::exchange(deferred, nullptr));
  return std::move(*calls);
}

bool has_peer_in_this_process(const convoke_comm* comm) {
  const auto process_of = [comm](int rank) {
    convoke_peer_info info = CONVOKE_PEER_INFO_INIT;
    check(convoke_comm_peer_info(comm, rank, &info));
    return std::pair(info.host, info.pid);
  };
  const int self = convoke_comm_rank(comm);
  const auto own_process = process_of(self);
  for (int rank = 0; rank < convoke_comm_size(comm); ++rank) {
    if (rank != self && process_of(rank) == own_process) return true;
  }
  return false;
}

}  // namespace

Result Batch::submit(Submission submission) {
  if (depth == 0) return run({std::move(submission)});
  deferred->push_back(std::move(submission));
  return Result::success;
}

Result Batch::run(std::vector<Submission> submissions) {
  std::exception_ptr first_failure;
  const auto attempt = [&](auto step) {
    try {
      step();
    } catch (...) {
      if (!first_failure) first_failure = std::current_exception();
    }
  };

  Batch batch;
  batch.size_ = submissions.size();
  for (const Submission& each : submissions) {
    if (each.kind == Kind::collective) batch.with_collectives_.insert(each.comm);
  }
  // Messages go first. Behind a collective that holds their stream they would wait for it, though a
  // peer may need them before it joins that collective.
  std::stable_partition(submissions.begin(), submissions.end(),
                        [](const Submission& each) { return each.kind == Kind::message; });
  for (const Submission& each : submissions) attempt([&] { each.call(batch); });
  for (const Entry& entry : batch.holds_) {
    attempt([&] {
      const Gpu::Scope scope(entry.comm->gpu());
      check(convoke_request_hold_stream(entry.request.get(), entry.stream));
    });
  }
  for (const Entry& entry : batch.waits_) {
    attempt([&] { check(convoke_request_wait(entry.request.get(), CONVOKE_NO_TIMEOUT)); });
  }
  for (const Communicator::Ptr& comm : batch.creations_) attempt([&] { comm->inner(); });
  if (first_failure) std::rethrow_exception(first_failure);
  return batch.result_;
}

// Only a thread that drives several ranks is at risk, since it has yet to start the peer that its
// held stream waits for. On the same GPU, that peer may queue behind the held stream. And on any
// GPU, the thread blocks once the held stream's queue of launches is full.
bool Batch::may_hold_at_once(const Communicator::Ptr& comm) const {
  constexpr size_t kLaunchesThatFit = 256;
  const bool is_at_risk =
      std::ranges::any_of(with_collectives_, [&](const Communicator::Ptr& other) {
        return other != comm &&
               (other->gpu().ordinal() == comm->gpu().ordinal() || size_ > kLaunchesThatFit);
      });
  return !is_at_risk || !has_peer_in_this_process(comm->inner());
}

void Batch::hold(const Communicator::Ptr& comm, const Request& request, Stream stream) {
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

void Batch::await_creation(const Communicator::Ptr& comm) {
  if (comm->blocking()) {
    creations_.push_back(comm);
  } else {
    result_ = Result::in_progress;
  }
}

extern "C" {

Result ncclGroupStart() {
  return guarded([] {
    if (depth == 0) deferred = new std::vector<Batch::Submission>;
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
