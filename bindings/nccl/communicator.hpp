// What an ncclComm_t stands for: a communicator of Convoke's, and its calls that are under way.
#pragma once

#include <convoke.h>

#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "gpu.hpp"
#include "interface.hpp"

namespace convoke::nccl {

using Request = std::shared_ptr<convoke_request>;

inline Request own(convoke_request* request) { return {request, convoke_request_free}; }

class Communicator {
 public:
  // A thread that is in a call keeps its communicator, even if another one frees the handle.
  using Ptr = std::shared_ptr<Communicator>;

  static Ptr make(Gpu gpu, bool blocking);
  static Ptr find(Handle handle);

  Communicator(Gpu gpu, bool blocking) : gpu_(gpu), blocking_(blocking) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  Handle handle() { return reinterpret_cast<Handle>(this); }
  void free_handle();

  const Gpu& gpu() const { return gpu_; }
  bool blocking() const { return blocking_; }

  // `creation` is null if the communicator is ready.
  void adopt(convoke_comm* inner, Request creation);

  // For a creation of several steps. Another thread runs `create`, and the result is adopted. It
  // takes over `parent`, whose abort must end those steps.
  void create_from(convoke_comm* parent, std::function<convoke_comm*(convoke_comm*)> create);

  // For a creation that failed before there was anything to adopt.
  void fail_creation(std::exception_ptr failure);

  // These three wait for the creation to end.
  convoke_comm* inner();
  convoke_comm* inner_for_transfers();
  convoke_comm* inner_for_splits();

  // The program learns of a `polled` request's end from state(), and of another's from its stream.
  void track(Request request, bool polled);
  std::vector<Request> pending();

  // Throws the failure, if there is one.
  Result state();

  // Ends the calls that are under way, and refuses new transfers.
  void revoke();

  // The id from ncclCommGetUniqueId, which is kept for the next ncclCommGrow.
  std::optional<UniqueId> exchange_grow_id(std::optional<UniqueId> id);

 private:
  const Gpu gpu_;
  const bool blocking_;
  std::mutex mutex_;
  convoke_comm* inner_ = nullptr;
  convoke_comm* healthy_twin_ = nullptr;
  Request creation_;
  std::shared_future<void> creator_;
  std::weak_ptr<convoke_comm> creators_parent_;
  std::exception_ptr creation_failure_;
  std::optional<UniqueId> grow_id_;
  std::deque<Request> tracked_;
  std::deque<Request> polled_;  // those of them that keep the state "in progress"
  bool revoked_ = false;
};

// The same ranks in the same order, but for these. It works on a failed communicator too. Subgroups
// with different tags never meet each other.
convoke_comm* subgroup_without(convoke_comm* parent, const std::vector<int>& excluded,
                               uint64_t tag = 0);

}  // namespace convoke::nccl
