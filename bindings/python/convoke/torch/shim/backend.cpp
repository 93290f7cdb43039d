// Making, dividing and ending a backend.
#include "backend.hpp"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "backlog.hpp"
#include "call.hpp"

namespace convoke::pytorch {

Backend::Backend(std::shared_ptr<Group> group, Milliseconds timeout)
    : c10d::Backend(convoke_comm_rank(group->share().get()),
                    convoke_comm_size(group->share().get())),
      group_(std::move(group)),
      timeout_(timeout) {
  init();
}

c10::intrusive_ptr<Backend::Options> Backend::getBackendOptions() {
  return c10::make_intrusive<Options>(getBackendName(), timeout_.load());
}

c10d::ErrorType Backend::getError() {
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_comm_outcome(group_->share().get(), &outcome);
  if (outcome.status == CONVOKE_OK) return c10d::ErrorType::SUCCESS;
  if (outcome.status == CONVOKE_ERROR_TIMEOUT) return c10d::ErrorType::TIMEOUT;
  return c10d::ErrorType::COMM_ERROR;
}

// Peers may still need this rank's part in collectives that it has not waited for.
void Backend::shutdown() {
  const auto close = c10::make_scope_exit([this] { group_->close(); });
  group_->sequence().await_my_turn();
  Backlog& backlog = Backlog::instance();
  while (const auto operation = backlog.oldest_collective(group_.get())) {
    operation->await_or_abort();
    operation->conclude();
  }
  backlog.settle_ended();
}

BackendPtr Backend::split(const c10::intrusive_ptr<c10d::Store>& /*store*/,
                          const std::vector<int>& ranks,
                          const c10::intrusive_ptr<Options>& options) {
  if (std::ranges::find(ranks, rank_) == ranks.end()) return {};
  const Milliseconds timeout = options ? options->timeout : timeout_.load();
  const convoke_options deadline = options_with(timeout);
  convoke_comm* comm = nullptr;
  group_->check(convoke_comm_subgroup(group_->share().get(), ranks.data(), ranks.size(), /*tag=*/0,
                                      &deadline, &comm));
  std::vector<uint64_t> global_ranks;
  for (const int rank : ranks) global_ranks.push_back(group_->global_rank(rank));
  auto part = std::make_shared<Group>(std::move(global_ranks));
  part->adopt(Comm(comm, convoke_comm_destroy));
  return c10::make_intrusive<Backend>(std::move(part), timeout);
}

BackendPtr Backend::shrink(const std::vector<int64_t>& excluded, int /*flags*/,
                           const c10::intrusive_ptr<Options>& options) {
  const std::vector<int> leaving(excluded.begin(), excluded.end());
  std::vector<uint64_t> staying;
  for (int rank = 0; rank < size_; ++rank) {
    if (std::ranges::count(leaving, rank) == 0) staying.push_back(group_->global_rank(rank));
  }
  const Milliseconds timeout = options ? options->timeout : timeout_.load();
  convoke_options deadline = options_with(timeout);
  convoke_comm* comm = nullptr;
  convoke_request* request = nullptr;
  deadline.request = &request;
  group_->check(
      convoke_comm_shrink(group_->share().get(), leaving.data(), leaving.size(), &deadline, &comm));
  // The survivors of the default group are numbered afresh.
  auto survivors =
      std::make_shared<Group>(group_->is_default() ? std::vector<uint64_t>() : staying);
  survivors->adopt(group_->await_creation(comm, request));
  if (const size_t size = convoke_comm_size(comm); size != staying.size()) {
    fail(c10::str("shrink_group expected ", staying.size(), " ranks to remain, but ", size,
                  " did: a rank has failed that ranks_to_exclude does not name"));
  }
  return c10::make_intrusive<Backend>(std::move(survivors), timeout);
}

bool Backend::agree(bool ok) {
  Call call(*this, {"agree", c10d::OpType::BARRIER}, Timing{.asyncOp = false}, {});
  int answer = ok ? 1 : 0;
  call.make(convoke_comm_agree, &answer);
  call.finish({});
  return answer != 0;
}

std::vector<int> Backend::ranks_at_fault() const {
  const Comm comm = group_->share();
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
