// One process group's communicator, and its failures in PyTorch's terms.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "convoke.h"
#include "failures.hpp"
#include "interpreter.hpp"
#include "sequence.hpp"
#include "store_adapter.hpp"

namespace convoke::pytorch {

using Comm = std::shared_ptr<convoke_comm>;
using OptionsPtr = c10::intrusive_ptr<c10d::Backend::Options>;

inline constexpr const char* kTimeoutHint =
    ". A longer timeout can be given to init_process_group or new_group";

[[noreturn]] void fail(const std::string& message);

// Options for a blocking call. PyTorch's timeout of zero is one that has passed already.
convoke_options options_with(Milliseconds timeout);

// The configuration with which a backend creates each of its communicators.
struct Setup {
  std::string backend_name;  // "gloo" where Convoke stands in for it
  std::map<std::string, std::string> settings;
  bool has_staged_device = false;
};

class Group {
 public:
  // `global_ranks` is empty for the default group.
  Group(const std::string& backend_name, std::vector<uint64_t> global_ranks);

  void meet(const Setup& setup, StorePtr store, int rank, int size, Milliseconds timeout);

  // Takes a communicator that was made from `parent`'s. With a request, it is still being made.
  void adopt(const Group& parent, convoke_comm* comm, convoke_request* request = nullptr);

  // Each call holds a reference, so that another thread's `close` cannot destroy the handle under
  // it.
  Comm share() const;
  Comm share_if_open() const;
  void abort() const;  // the calls that it fails count as seen
  void close();

  // The failure that has made the communicator unusable, if any, and its status.
  std::optional<Failure> failure() const;
  convoke_status status() const;
  bool is_usable() const { return share_if_open() && status() == CONVOKE_OK; }

  // The program knows that the communicator has failed, or has asked for its end.
  void mark_failure_seen() const { *failure_seen_ = true; }

  UnseenFailures::GroupId id() const { return id_; }
  Sequence& sequence() { return sequence_; }

  // Ctrl-C aborts the group, since its peers may be in the call that this rank gives up.
  void await_my_turn();

  // The stream that waits for the collectives on behalf of their futures.
  c10::Stream stream_for_futures(c10::Device device);

  // PyTorch may write the global ranks into these after it has made the backend.
  const OptionsPtr& options() const { return options_; }
  uint64_t global_rank(int rank) const;
  bool is_default() const { return options_->global_ranks_in_group.empty(); }

  // Whether all ranks make a call of this size in pieces, so that a rank whose tensors are staged
  // can copy one piece while another is transferred.
  bool pipelines(size_t bytes) const { return bytes >= smallest_pipelined_bytes_; }

  // Throws this thread's last failure, unless the status is CONVOKE_OK.
  void check(convoke_status status) const;

  bool stands_in_for_gloo() const { return options_->backend == "gloo"; }
  std::string in_words_of_gloo(convoke_status status) const;

 private:
  Failure failure_from(const convoke_outcome& outcome) const;
  void open(convoke_comm* comm, convoke_request* creation);
  void agree_on_pipelining(bool has_staged_device, Milliseconds timeout);

  static inline std::atomic<UnseenFailures::GroupId> last_id_ = 0;

  const UnseenFailures::GroupId id_ = ++last_id_;
  const Failure::SeenFlag failure_seen_ = Failure::new_flag();
  const OptionsPtr options_;
  size_t smallest_pipelined_bytes_ = SIZE_MAX;
  std::atomic<bool> has_met_ = false;
  mutable std::mutex mutex_;
  Comm comm_;
  bool is_closed_ = false;
  std::optional<c10::Stream> stream_for_futures_;
  Sequence sequence_;
};

}  // namespace convoke::pytorch
