// A backend's state, its errors and its shutdown.
#include "backend.hpp"

#include <c10/util/ScopeExit.h>

#include "backlog.hpp"
#include "call.hpp"
#include "graphs.hpp"

namespace convoke::pytorch {
namespace {

// Waits for the calls that must end before the group does, and returns the oldest failure that the
// program has not seen. The group's other failures then count as seen too.
std::optional<Failure> take_unseen_failure(Group& group) {
  group.await_my_turn();
  for (const auto& operation : Backlog::instance().all()) {
    if (&operation->group() != &group) continue;
    if (operation->is_due()) operation->await_or_abort();
    if (operation->has_ended()) operation->settle();
  }
  Backlog::instance().settle_ended();
  note_failed_replays();
  UnseenFailures& failures = UnseenFailures::instance();
  const std::optional<Failure> oldest = failures.take(group.id());
  while (failures.take(group.id())) continue;
  return oldest;
}

// Closes the group. Pending messages are then aborted without a report, unless a collective or a
// message that a stream waits for is pending too.
void give_up(Group& group) {
  note_failed_replays();
  if (group.is_usable() && !Backlog::instance().oldest_due(&group)) group.mark_failure_seen();
  group.close();
}

}  // namespace

Backend::Backend(Setup setup, StorePtr store, std::shared_ptr<Group> group, int rank, int size,
                 Milliseconds timeout)
    : GlooDecoy(rank, size),
      setup_(std::move(setup)),
      timeout_(timeout),
      group_(std::move(group)),
      store_(std::move(store)) {
  init();
}

Backend::~Backend() { give_up(*group_); }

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
  const std::shared_ptr<Group> asked = group();
  const convoke_status status = asked->status();
  if (status == CONVOKE_OK) return c10d::ErrorType::SUCCESS;
  asked->mark_failure_seen();
  return status == CONVOKE_ERROR_TIMEOUT ? c10d::ErrorType::TIMEOUT : c10d::ErrorType::COMM_ERROR;
}

// Peers may still need this rank's part in calls that the host has not waited for.
void Backend::shutdown() {
  const std::shared_ptr<Group> ending = group();
  const auto close = c10::make_scope_exit([&] {
    give_up(*ending);
    StorePtr released;  // outside the lock, since that may take the GIL
    const std::lock_guard lock(mutex_);
    released.swap(store_);
  });
  ending->await_my_turn();
  Backlog& backlog = Backlog::instance();
  while (const auto operation = backlog.oldest_due(ending.get())) {
    operation->await_or_abort();
    operation->conclude();
  }
  if (const auto failure = take_unseen_failure(*ending)) throw *failure;
}

void Backend::check() const {
  if (const auto failure = take_unseen_failure(*group())) throw *failure;
}

at::Tensor Backend::allocateTensor(long size, at::TensorOptions options) {
  TORCH_CHECK(options.device().is_cpu(), "Convoke allocates tensors only on the CPU");
  void* data = nullptr;
  group()->check(
      convoke_buffer_allocate(CONVOKE_MEMORY_HOST, size * options.dtype().itemsize(), &data));
  return at::from_blob(data, {size}, convoke_buffer_free, options);
}

// A call on a stream may have failed without the caller's knowledge.
bool Backend::agree(bool ok) {
  Call call(*this, {.name = "agree", .type = c10d::OpType::BARRIER, .survives_failure = true},
            Timing{.asyncOp = false}, {});
  int answer = !take_unseen_failure(*group()) && ok ? 1 : 0;
  call.make(convoke_comm_agree, &answer);
  call.finish({});
  return answer != 0;
}

std::vector<int> Backend::ranks_at_fault() const {
  const std::shared_ptr<Group> asked = group();
  const Comm comm = asked->share();
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_comm_outcome(comm.get(), &outcome);
  if (outcome.fault_count > 0) asked->mark_failure_seen();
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

void Backend::note(const Work::Part& part) {
  const std::lock_guard lock(mutex_);
  if (coalesced_) coalesced_->push_back(part);
}

}  // namespace convoke::pytorch
