// One process group's communicator, and its failures in PyTorch's terms.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <vector>

#include "convoke.h"

namespace convoke::pytorch {

using Milliseconds = std::chrono::milliseconds;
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
  void adopt(convoke_comm* comm);

  // A call holds its share, so that another thread's `close` cannot destroy the handle under it.
  Comm share() const;
  void abort() const;
  void close();

  uint64_t global_rank(int rank) const;
  bool is_default() const { return global_ranks_.empty(); }

  // Throws this thread's last failure, unless the status is CONVOKE_OK.
  void check(convoke_status status) const;

 private:
  Comm share_if_open() const;

  const std::vector<uint64_t> global_ranks_;
  mutable std::mutex mutex_;
  Comm comm_;
};

}  // namespace convoke::pytorch
