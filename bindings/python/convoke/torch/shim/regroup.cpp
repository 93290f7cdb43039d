// Makes other groups from a backend's: split, merge, shrink and reconfigure.
#include <algorithm>
#include <random>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "backend.hpp"

namespace convoke::pytorch {
namespace {

// The launcher's count of local ranks says nothing about members that come from other launches.
Setup open_to_other_hosts(Setup setup) {
  setup.settings.emplace("local_size", "1");
  return setup;
}

}  // namespace

Milliseconds Backend::timeout_in(const OptionsPtr& options) const {
  return options ? options->timeout : timeout_.load();
}

BackendPtr Backend::backend_for(std::shared_ptr<Group> group, StorePtr store,
                                Milliseconds timeout) const {
  const Comm comm = group->share();
  return c10::make_intrusive<Backend>(setup_, std::move(store), std::move(group),
                                      convoke_comm_rank(comm.get()), convoke_comm_size(comm.get()),
                                      timeout);
}

BackendPtr Backend::split(const StorePtr& store, const std::vector<int>& ranks,
                          const OptionsPtr& options) {
  if (std::ranges::find(ranks, rank_) == ranks.end()) return {};
  const std::shared_ptr<Group> parent = group();
  const convoke_options deadline = options_with(timeout_in(options));
  convoke_comm* comm = nullptr;
  parent->check(convoke_comm_subgroup(parent->share().get(), ranks.data(), ranks.size(), /*tag=*/0,
                                      &deadline, &comm));
  std::vector<uint64_t> global_ranks;
  for (const int rank : ranks) global_ranks.push_back(parent->global_rank(rank));
  auto part = std::make_shared<Group>(setup_.backend_name, std::move(global_ranks));
  part->adopt(*parent, comm);
  return backend_for(std::move(part), store, timeout_in(options));
}

BackendPtr Backend::merge(const StorePtr& store, const OptionsPtr& options, const int& rank,
                          const int& size) {
  auto merged = std::make_shared<Group>(setup_.backend_name, std::vector<uint64_t>());
  merged->meet(open_to_other_hosts(setup_), store, rank, size, timeout_in(options));
  return backend_for(std::move(merged), store, timeout_in(options));
}

#if CONVOKE_TORCH_SINCE(2, 10)
BackendPtr Backend::shrink(const std::vector<int64_t>& excluded, int /*flags*/,
                           const OptionsPtr& options) {
  const std::shared_ptr<Group> parent = group();
  parent->mark_failure_seen();
  const std::vector<int> leaving(excluded.begin(), excluded.end());
  std::vector<uint64_t> staying;
  for (int rank = 0; rank < size_; ++rank) {
    if (std::ranges::count(leaving, rank) == 0) staying.push_back(parent->global_rank(rank));
  }
  convoke_options deadline = options_with(timeout_in(options));
  convoke_comm* comm = nullptr;
  convoke_request* request = nullptr;
  deadline.request = &request;
  parent->check(
      convoke_comm_shrink(parent->share().get(), leaving.data(), leaving.size(), &deadline, &comm));
  // The survivors of the default group are numbered afresh.
  auto survivors = std::make_shared<Group>(
      setup_.backend_name, parent->is_default() ? std::vector<uint64_t>() : staying);
  survivors->adopt(*parent, comm, request);
  if (const size_t size = convoke_comm_size(comm); size != staying.size()) {
    fail(c10::str("shrink_group expected ", staying.size(), " ranks to remain, but ", size,
                  " did: a rank has failed that ranks_to_exclude does not name"));
  }
  const std::lock_guard lock(mutex_);
  return backend_for(std::move(survivors), store_, timeout_in(options));
}
#endif

#ifdef C10D_BACKEND_HAS_RECONFIGURE
namespace {

using Handles = std::vector<c10d::ReconfigureHandle>;

constexpr std::string_view kHandlePrefix = "convoke:";

// A list gives the members' order. A set is sorted, so that all of them find the same one.
Handles members_in(const c10d::ReconfigureOptions& options) {
  const auto as_list = [](const auto& handles) { return Handles(handles.begin(), handles.end()); };
  const Handles given = std::visit(as_list, options.handles);
  const std::set<c10d::ReconfigureHandle> sorted(given.begin(), given.end());
  TORCH_CHECK(sorted.size() == given.size(), "the handles of reconfigure must be unique");
  for (const c10d::ReconfigureHandle& handle : given) {
    TORCH_CHECK(handle.starts_with(kHandlePrefix), "reconfigure was given \"", handle,
                "\", which is no handle of Convoke's: all members must use the same backend");
  }
  return std::holds_alternative<Handles>(options.handles) ? given : as_list(sorted);
}

}  // namespace

// A restarted worker has the rank of its predecessor, so a handle is random.
c10d::ReconfigureHandle Backend::get_reconfigure_handle() const {
  const std::lock_guard lock(mutex_);
  if (handle_.empty()) {
    std::random_device random;
    handle_ = c10::str(kHandlePrefix, rank_, ":", random(), "-", random());
  }
  return handle_;
}

WorkPtr Backend::reconfigure(const c10d::ReconfigureOptions& options) {
  const Handles members = members_in(options);
  const auto self = std::ranges::find(members, get_reconfigure_handle());
  TORCH_CHECK(self != members.end(), "this rank's handle is not among those given to reconfigure");
  const int rank = static_cast<int>(self - members.begin());
  const int size = static_cast<int>(members.size());
  const auto next = std::make_shared<Group>(setup_.backend_name, std::vector<uint64_t>());

  std::unique_lock lock(mutex_);
  TORCH_CHECK(store_, "the process group has been destroyed");
  TORCH_CHECK(used_uuids_.insert(options.uuid).second, "the uuid ", options.uuid,
              " was already used: give each reconfigure a new one");
  const auto store =
      c10::make_intrusive<c10d::PrefixStore>(c10::str("reconfigure/", options.uuid), store_);
  const std::shared_ptr<Group> previous = std::exchange(group_, next);
  lock.unlock();

  // Leaving first releases the members that still wait for this rank in a call of the old group.
  previous->mark_failure_seen();
  previous->close();
  next->meet(open_to_other_hosts(setup_), store, rank, size, options.timeout.value_or(timeout_));
  rank_ = rank;
  size_ = size;
  collectives_ = 0;
  return c10::make_intrusive<Work>(rank_, c10d::OpType::UNKNOWN, 0, Work::Parts());
}
#endif

}  // namespace convoke::pytorch
