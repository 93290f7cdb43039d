// A backend's state, and its end.
#include "backend.hpp"

#include <c10/util/ScopeExit.h>

#include "backlog.hpp"
#include "call.hpp"

namespace convoke::pytorch {

Backend::Backend(Setup setup, StorePtr store, std::shared_ptr<Group> group, int rank, int size,
                 Milliseconds timeout)
    : GlooDecoy(rank, size),
      setup_(std::move(setup)),
      timeout_(timeout),
      group_(std::move(group)),
      store_(std::move(store)) {
  init();
}

std::shared_ptr<Group> Backend::group() const {
  const std::lock_guard lock(mutex_);
  return group_;
}

OptionsPtr Backend::getBackendOptions() {
  const std::lock_guard lock(mutex_);
  group_->options()->timeout = timeout_;
  return group_->options();
}

c10d::ErrorType Backend::getError() {
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  if (const Comm comm = group()->share_if_open()) convoke_comm_outcome(comm.get(), &outcome);
  if (outcome.status == CONVOKE_OK || outcome.status == CONVOKE_PENDING)
    return c10d::ErrorType::SUCCESS;
  if (outcome.status == CONVOKE_ERROR_TIMEOUT) return c10d::ErrorType::TIMEOUT;
  return c10d::ErrorType::COMM_ERROR;
}

// Peers may still need this rank's part in collectives that it has not waited for.
void Backend::shutdown() {
  const std::shared_ptr<Group> ending = group();
  const auto close = c10::make_scope_exit([&] {
    ending->close();
    StorePtr released;  // outside the lock, since that may take the GIL
    const std::lock_guard lock(mutex_);
    released.swap(store_);
  });
  ending->sequence().await_my_turn();
  Backlog& backlog = Backlog::instance();
  while (const auto operation = backlog.oldest_collective(ending.get())) {
    operation->await_or_abort();
    operation->conclude();
  }
  backlog.settle_ended();
}

at::Tensor Backend::allocateTensor(long size, at::TensorOptions options) {
  TORCH_CHECK(options.device().is_cpu(), "Convoke allocates tensors only on the CPU");
  void* data = nullptr;
  group()->check(
      convoke_buffer_allocate(CONVOKE_MEMORY_HOST, size * options.dtype().itemsize(), &data));
  return at::from_blob(data, {size}, convoke_buffer_free, options);
}

bool Backend::agree(bool ok) {
  Call call(*this, {"agree", c10d::OpType::BARRIER}, Timing{.asyncOp = false}, {});
  int answer = ok ? 1 : 0;
  call.make(convoke_comm_agree, &answer);
  call.finish({});
  return answer != 0;
}

std::vector<int> Backend::ranks_at_fault() const {
  const Comm comm = group()->share();
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_comm_outcome(comm.get(), &outcome);
  return {outcome.ranks_at_fault, outcome.ranks_at_fault + outcome.fault_count};
}

void Backend::startCoalescing() {
  const std::lock_guard lock(mutex_);
  if (!coalesced_) coalesced_.emplace();
}

WorkPtr Backend::endCoalescing() {
  const std::lock_guard lock(mutex_);
  TORCH_CHECK(coalesced_, "coalescing has not been started");
  return c10::make_intrusive<Work>(rank_, c10d::OpType::COALESCED, collectives_.load(),
                                   *std::exchange(coalesced_, std::nullopt));
}

void Backend::note(const std::shared_ptr<Operation>& operation) {
  const std::lock_guard lock(mutex_);
  if (coalesced_) coalesced_->push_back(operation);
}

}  // namespace convoke::pytorch
