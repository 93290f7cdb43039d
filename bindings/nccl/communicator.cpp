#include "communicator.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "errors.hpp"

namespace convoke::nccl {
namespace {

struct Handles {
  std::mutex mutex;
  std::map<Handle, Communicator::Ptr> live;
};

// Never destroyed, since a program's own static objects may hold communicators.
Handles& handles() {
  static auto* const instance = new Handles;
  return *instance;
}

bool has_ended(const Request& request) {
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_request_outcome(request.get(), &outcome);
  return outcome.status != CONVOKE_PENDING;
}

// The rest are left, so that the cost does not grow with the number of calls under way.
void drop_leading_ended(std::deque<Request>& requests) {
  while (!requests.empty() && has_ended(requests.front())) requests.pop_front();
}

}  // namespace

Communicator::Ptr Communicator::make(Gpu gpu, bool blocking) {
  auto made = std::make_shared<Communicator>(gpu, blocking);
  const std::lock_guard lock(handles().mutex);
  return handles().live[made->handle()] = made;
}

Communicator::Ptr Communicator::find(Handle handle) {
  const std::lock_guard lock(handles().mutex);
  const auto found = handles().live.find(handle);
  if (found == handles().live.end()) refuse("the communicator is null, destroyed or aborted");
  return found->second;
}

Communicator::~Communicator() {
  if (creator_.valid()) creator_.wait();
  convoke_comm_destroy(healthy_twin_);
  convoke_comm_destroy(inner_);
}

void Communicator::free_handle() {
  const std::lock_guard lock(handles().mutex);
  handles().live.erase(handle());
}

void Communicator::adopt(convoke_comm* inner, Request creation) {
  const std::lock_guard lock(mutex_);
  inner_ = inner;
  creation_ = std::move(creation);
}

void Communicator::create_from(convoke_comm* parent,
                               std::function<convoke_comm*(convoke_comm*)> create) {
  std::shared_ptr<convoke_comm> owned(parent, convoke_comm_destroy);
  const std::lock_guard lock(mutex_);
  if (revoked_) convoke_comm_abort(parent);
  creators_parent_ = owned;
  auto work = [this, owned = std::move(owned), create = std::move(create)]() mutable {
    try {
      adopt(create(owned.get()), nullptr);
    } catch (...) {
      fail_creation(std::current_exception());
    }
    owned = nullptr;  // the future would keep it, and with it the old group's connections
  };
  creator_ = std::async(std::launch::async, std::move(work));
}

void Communicator::fail_creation(std::exception_ptr failure) {
  const std::lock_guard lock(mutex_);
  creation_failure_ = std::move(failure);
}

convoke_comm* Communicator::inner() {
  std::unique_lock lock(mutex_);
  if (inner_ == nullptr && creator_.valid()) {
    const std::shared_future<void> creator = creator_;
    lock.unlock();
    creator.wait();
    lock.lock();
    if (creation_failure_) std::rethrow_exception(creation_failure_);
  }
  if (inner_ == nullptr) {
    throw Failure(Result::invalid_usage,
                  "the communicator does not exist yet: the group that makes it is still open, or "
                  "has failed");
  }
  lock.unlock();  // neither of the two changes again
  if (creation_) check(convoke_request_wait(creation_.get(), CONVOKE_NO_TIMEOUT));
  return inner_;
}

convoke_comm* Communicator::inner_for_transfers() {
  convoke_comm* ready = inner();
  const std::lock_guard lock(mutex_);
  if (revoked_) throw Failure(Result::invalid_usage, "the communicator was revoked or aborted");
  return ready;
}

convoke_comm* Communicator::inner_for_splits() {
  convoke_comm* ready = inner();
  const std::lock_guard lock(mutex_);
  if (!revoked_) return ready;
  if (healthy_twin_ == nullptr) healthy_twin_ = subgroup_without(ready, {});
  return healthy_twin_;
}

void Communicator::track(Request request, bool polled) {
  const std::lock_guard lock(mutex_);
  drop_leading_ended(tracked_);
  drop_leading_ended(polled_);
  if (polled) polled_.push_back(request);
  tracked_.push_back(std::move(request));
  // Another thread may have revoked it while this call was starting.
  if (revoked_ && inner_ != nullptr) convoke_comm_abort(inner_);
}

std::vector<Request> Communicator::pending() {
  const std::lock_guard lock(mutex_);
  std::vector<Request> requests;
  for (const Request& request : tracked_) {
    if (!has_ended(request)) requests.push_back(request);
  }
  return requests;
}

Result Communicator::state() {
  const std::lock_guard lock(mutex_);
  if (inner_ == nullptr && creation_failure_) std::rethrow_exception(creation_failure_);
  if (inner_ == nullptr) return Result::in_progress;
  // A request that fails does so after its communicator, so the requests are read first.
  drop_leading_ended(polled_);
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_comm* judged = revoked_ ? healthy_twin_ : inner_;
  if (judged != nullptr) check(convoke_comm_outcome(judged, &outcome));
  if (outcome.status == CONVOKE_PENDING) return Result::in_progress;
  if (outcome.status != CONVOKE_OK) throw Failure(outcome.status, outcome.message);
  return polled_.empty() ? Result::success : Result::in_progress;
}

void Communicator::revoke() {
  std::unique_lock lock(mutex_);
  revoked_ = true;
  const std::array communicators = {inner_, healthy_twin_};
  const std::shared_ptr<convoke_comm> creators_parent =
      inner_ == nullptr ? creators_parent_.lock() : nullptr;
  lock.unlock();
  if (creators_parent) convoke_comm_abort(creators_parent.get());

  // An abort reaches every rank. With nothing under way here, slower ranks may finish their calls.
  const std::vector<Request> requests = pending();
  if (requests.empty()) return;
  for (convoke_comm* communicator : communicators) {
    if (communicator != nullptr) convoke_comm_abort(communicator);
  }
  for (const Request& request : requests) convoke_request_wait(request.get(), CONVOKE_NO_TIMEOUT);
}

std::optional<UniqueId> Communicator::exchange_grow_id(std::optional<UniqueId> id) {
  const std::lock_guard lock(mutex_);
  return std::exchange(grow_id_, id);
}

convoke_comm* subgroup_without(convoke_comm* parent, const std::vector<int>& excluded,
                               uint64_t tag) {
  const int size = convoke_comm_size(parent);
  for (const int rank : excluded) {
    if (rank < 0 || rank >= size)
      refuse("there is no rank " + std::to_string(rank) + " to exclude");
  }
  std::vector<int> members;
  for (int rank = 0; rank < size; ++rank) {
    if (std::ranges::count(excluded, rank) == 0) members.push_back(rank);
  }
  convoke_comm* subgroup = nullptr;
  check(convoke_comm_subgroup(parent, members.data(), members.size(), tag, nullptr, &subgroup));
  return subgroup;
}

}  // namespace convoke::nccl
