// Calls run in batches: all of a batch start before anything waits, so one thread can drive several
// ranks. A group is one batch, and so is each call outside a group.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "communicator.hpp"

namespace convoke::nccl {

class Batch {
 public:
  using Call = std::function<void(Batch&)>;

  enum class Kind : uint8_t { message, collective, other };

  struct Submission {
    Call call;
    Kind kind = Kind::other;
    Communicator::Ptr comm;  // of a message or a collective
  };

  // Runs the call now or, inside a group, at its end.
  static Result submit(Submission submission);

  // Starts every call, even after one has failed, and then throws the first failure.
  static Result run(std::vector<Submission> submissions);

  // Whether a collective may hold its stream as it starts, before the rest of the batch has
  // started.
  bool may_hold_at_once(const Communicator::Ptr& comm) const;

  // The stream's later work waits for the request, once the whole batch has started.
  void hold(const Communicator::Ptr& comm, const Request& request, Stream stream);

  // The program waits for the request: in this batch, or by polling a non-blocking communicator.
  void await(const Communicator::Ptr& comm, const Request& request);

  // The batch waits for the request, whatever the communicator's mode.
  void block_on(const Communicator::Ptr& comm, const Request& request);

  // As `await`, for a creation that has no request.
  void await_creation(const Communicator::Ptr& comm);

 private:
  struct Entry {
    Communicator::Ptr comm;
    Request request;
    Stream stream = nullptr;
  };

  size_t size_ = 0;
  std::set<Communicator::Ptr> with_collectives_;
  std::vector<Entry> holds_;
  std::vector<Entry> waits_;
  std::vector<Communicator::Ptr> creations_;
  Result result_ = Result::success;
};

}  // namespace convoke::nccl
