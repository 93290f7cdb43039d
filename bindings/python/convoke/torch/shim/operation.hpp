// One of PyTorch's calls while it is under way: the library's requests, and the tensors that they
// use. Whichever thread first learns that the requests have ended concludes it.
#pragma once

#include <ATen/core/ivalue.h>
#include <c10/core/Event.h>

#include <atomic>
#include <functional>

#include "group.hpp"
#include "staging.hpp"

namespace convoke::pytorch {

using Future = c10::intrusive_ptr<c10::ivalue::Future>;

Future make_future(at::Device device);

class Operation : public std::enable_shared_from_this<Operation> {
 public:
  Operation(std::shared_ptr<Group> group, const char* name, Purpose purpose)
      : group_(std::move(group)), name_(name), staging_(purpose) {}
  ~Operation();

  // On a GPU, and with no limit, only the current stream waits. Throws if the operation failed,
  // or is still pending at the limit.
  void wait(std::optional<Milliseconds> limit);
  bool test();
  Future future();

  // Blocks until the requests have ended, and throws nothing.
  void conclude();

  // Has it concluded in the background, so that no caller needs to wait.
  void watch();
  void abandon();

  std::exception_ptr error() const;
  const Tensors& outputs() const { return outputs_; }
  at::Device device() const { return staging_.device(); }
  int source() const { return envelope_.source; }
  void abort() const { group_->abort(); }

 private:
  friend class Call;  // which sets it up

  bool ends_within(int64_t milliseconds) const;
  void check_and_deliver();
  void publish();
  c10::Stream current_stream() const;
  void hold_current_stream() const;

  const std::shared_ptr<Group> group_;
  const char* const name_;
  Staging staging_;
  Tensors outputs_;
  std::vector<convoke_request*> requests_;  // they end in this order
  std::optional<c10::Event> delivered_;     // on a GPU, after the copies to the caller's tensors
  std::function<void()> end_profile_;

  // A message may be posted long before it is due, so its timeout counts from the wait.
  std::optional<Milliseconds> patience_;
  std::optional<int> peer_;
  std::optional<size_t> expected_count_;
  convoke_envelope envelope_ = CONVOKE_ENVELOPE_INIT;

  mutable std::mutex mutex_;
  std::atomic<bool> concluded_ = false;
  std::atomic<bool> watched_ = false;
  bool published_ = false;
  std::exception_ptr error_;
  Future future_;
};

}  // namespace convoke::pytorch
