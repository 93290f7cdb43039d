// One process group's communicator, and its failures in PyTorch's terms.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <vector>

#include "convoke.h"
#include "interpreter.hpp"
#include "sequence.hpp"

namespace convoke::pytorch {

using Comm = std::shared_ptr<convoke_comm>;

inline constexpr const char* kTimeoutHint =
    ". A longer timeout can be given to init_process_group or new_group";

[[noreturn]] void fail(const std::string& message);

// Options for a blocking call. PyTorch's timeout of zero is one that has passed already.
convoke_options options_with(Milliseconds timeout);

class Group {
 public:
  // `global_ranks` is empty for the default group.
  explicit Group(std::vector<uint64_t> global_ranks) : global_ranks_(std::move(global_ranks)) {}

  void meet(c10::intrusive_ptr<c10d::Store> store, int rank, int size, Milliseconds timeout);
  void adopt(Comm comm);

  // Waits for a communicator that is being made asynchronously. Ctrl-C gives it up.
  Comm await_creation(convoke_comm* comm, convoke_request* request) const;

  // A call holds its share, so that another thread's `close` cannot destroy the handle under it.
  Comm share() const;
  Comm share_if_open() const;
  void abort() const;
  void close();

  Sequence& sequence() { return sequence_; }
  uint64_t global_rank(int rank) const;
  bool is_default() const { return global_ranks_.empty(); }

  // Throws this thread's last failure, unless the status is CONVOKE_OK.
  void check(convoke_status status) const;

 private:
  const std::vector<uint64_t> global_ranks_;
  mutable std::mutex mutex_;
  Comm comm_;
  Sequence sequence_;
};

}  // namespace convoke::pytorch
