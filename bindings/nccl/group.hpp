// Calls run in batches: all of a batch start before anything waits, so one thread can drive several
// ranks. A group is one batch, and so is each call outside a group.
#pragma once

#include <functional>
#include <vector>

#include "communicator.hpp"

namespace convoke::nccl {

class Batch {
 public:
  using Call = std::function<void(Batch&)>;

  // Runs the call now or, inside a group, at its end.
  static Result submit(Call call);

  // Starts every call, even after one has failed, and then throws the first failure.
  static Result run(const std::vector<Call>& calls);

  // The stream's later work waits for the request.
  void hold(const Communicator::Ptr& comm, const Request& request, Stream stream);

  // The program waits for the request: in this batch, or by polling a non-blocking communicator.
  void await(const Communicator::Ptr& comm, const Request& request);

  // The batch waits for the request, whatever the communicator's mode.
  void block_on(const Communicator::Ptr& comm, const Request& request);

 private:
  struct Entry {
    Communicator::Ptr comm;
    Request request;
    Stream stream = nullptr;
  };

  std::vector<Entry> holds_;
  std::vector<Entry> waits_;
  Result result_ = Result::success;
};

}  // namespace convoke::nccl
