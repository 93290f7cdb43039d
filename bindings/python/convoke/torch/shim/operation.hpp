// One of PyTorch's calls while it is under way: the library's requests, and the tensors that they
// use. Whichever thread first learns that the requests have ended concludes it.
#pragma once

#include <atomic>
#include <functional>
#include <future>

#include "group.hpp"
#include "staging.hpp"
#include "stream_order.hpp"

namespace convoke::pytorch {

Future make_future(at::Device device);

class Operation : public std::enable_shared_from_this<Operation> {
 public:
  Operation(std::shared_ptr<Group> group, const char* name, Purpose purpose, bool is_collective)
      : group_(std::move(group)), name_(name), is_collective_(is_collective), staging_(purpose) {}
  ~Operation();

  // On a stream, and with no limit, only the current stream waits. Throws if the operation failed,
  // or is still pending at the limit or at Ctrl-C.
  void wait(std::optional<Milliseconds> limit);
  bool test();

  // It completes with `outputs` once the host has seen the operation end.
  Future future(const Tensors& outputs);

  // Gets a c10d::WorkResult as soon as the requests end, perhaps on one of the library's threads.
  // So its callbacks must be short, and must not take the GIL.
  const Future& ending();

  // Only `ends_within` makes the library's calls progress.
  bool ends_within(Milliseconds limit) const;
  bool has_ended() const;

  // Waits for the requests to end. Ctrl-C aborts the group, since the caller takes its tensors
  // back.
  bool await_or_abort(std::optional<Milliseconds> limit = std::nullopt) const;

  // For one that has ended. Settling fills the outputs. Concluding also settles every other that
  // has ended, and runs the future's callbacks.
  void settle();
  void conclude();

  // Arranges for a background thread to conclude it, so that no caller needs to wait.
  void watch();

  // Its Work has been dropped.
  void abandon();

  // Asking counts as seeing the failure.
  std::exception_ptr error() const;

  // Whether it must end before its group does. A message that nothing waits for may never come.
  bool is_due() const { return is_collective_ || is_awaited_by_stream_; }
  bool timed_out() const { return has_started() && has_request_with(CONVOKE_ERROR_TIMEOUT); }
  bool has_future() const { return has_future_; }
  bool is_collective() const { return is_collective_; }
  bool is_receive() const { return is_receive_; }
  std::optional<int> peer() const { return peer_; }
  int tag() const { return tag_; }
  uint64_t turn() const { return turn_; }
  bool is_on_stream() const { return staging_.is_on_stream(); }
  at::Device device() const { return staging_.device(); }
  int source() const { return envelope_.source; }
  Group& group() const { return *group_; }

 private:
  friend class Call;  // which sets it up

  using LibraryCall = std::function<convoke_status(convoke_comm*, const convoke_options*)>;

  // Makes the library's calls that have been added, and throws if one is refused.
  void start();
  void start_in_its_turn();
  void start_after_downloads();
  std::function<void()> deferred_start();
  void deliver_pieces();
  void complete_ending();

  bool has_started(Milliseconds limit = {}) const;
  bool has_request_with(convoke_status status) const;
  void check_and_deliver();
  void publish();
  void order_current_stream(bool is_held = false);
  void note_failure() const;

  const std::shared_ptr<Group> group_;
  const char* const name_;
  const bool is_collective_;
  Staging staging_;
  std::vector<LibraryCall> calls_;  // not made yet
  convoke_options options_ = CONVOKE_OPTIONS_INIT;
  std::vector<convoke_op> own_ops_;
  std::shared_future<void> deferred_start_;  // valid if it had to wait for its turn
  std::vector<convoke_request*> requests_;   // they end in this order
  std::optional<StreamOrder> order_;         // if it is on a stream
  std::function<void()> end_profile_;

  // A message may be posted long before its peer's call, so its timeout counts from the wait.
  std::optional<Milliseconds> patience_;
  std::optional<int> peer_;
  int tag_ = 0;
  uint64_t turn_ = 0;  // rises from one message to the next
  bool is_receive_ = false;
  std::optional<size_t> expected_count_;  // none if a shorter message will do
  convoke_envelope envelope_ = CONVOKE_ENVELOPE_INIT;

  mutable std::mutex mutex_;
  std::atomic<bool> settled_ = false;
  std::atomic<bool> watched_ = false;
  std::atomic<bool> has_future_ = false;
  std::atomic<bool> published_ = false;
  Tensors outputs_;  // for the future
  bool has_copied_on_stream_ = false;

  // These say who can still learn of a failure, and who needs to.
  std::optional<Failure> failure_;
  std::atomic<bool> has_thrown_ = false;  // the call threw while it was being set up
  std::atomic<bool> is_abandoned_ = false;
  std::atomic<bool> is_awaited_by_stream_ = false;
  std::atomic<bool> was_told_complete_ = false;

  std::mutex ending_mutex_;
  Future ending_;
  Future future_;
  Sequence::FutureId future_id_ = 0;
};

}  // namespace convoke::pytorch
