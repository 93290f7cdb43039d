// Gives a group's collectives one order on every rank, although futures' callbacks make some.
//
// A callback runs at a different moment on each rank, while the thread that attached it goes on
// making collectives. So a future with callbacks keeps a place in a queue. What its callbacks make
// goes in front of that place, and whatever is behind it starts once they have returned. The order
// is then the one that NCCL gives, where `then` runs a callback at once.
#pragma once

#include <ATen/core/ivalue.h>

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

namespace convoke::pytorch {

using Future = c10::intrusive_ptr<c10::ivalue::Future>;

// Also true once it is complete, since its callbacks may be running then.
bool may_have_callbacks(c10::ivalue::Future& future);

class Sequence {
 public:
  using FutureId = uint64_t;  // 0 is none
  static FutureId new_id();

  // Notes a collective's future, to which this thread may be about to attach callbacks.
  void expect_callbacks(FutureId id, Future future);

  // `complete` completes that future, and thereby runs its callbacks.
  void run_callbacks(FutureId id, c10::function_ref<void()> complete);

  // Whether a collective that this thread makes now may start at once.
  bool is_my_turn();
  void await_my_turn();

  // Has `start` called when its turn comes, on any thread. It must not throw or take the GIL.
  void defer(std::function<void()> start);

  // As `defer`, for a start that goes on in the background. No other follows until `pass_turn`.
  void defer_and_hold(std::function<void()> start);
  void pass_turn();

 private:
  // A future's place, or a collective that has not started.
  struct Entry {
    std::thread::id thread;  // which made the collective, or asked for the future
    FutureId id = 0;
    std::function<void()> start;
    Future future;
    FutureId parent = 0;  // the future in whose callback this one was asked for
  };
  using Entries = std::list<Entry>;

  bool is_my_turn_locked();
  void place_futures_with_callbacks();
  Entries::iterator place_of(FutureId id);
  void start_what_is_due(Entries& started);

  std::mutex mutex_;
  std::condition_variable advanced_;
  bool is_held_ = false;
  Entries queue_;
  Entries unplaced_;  // futures that had no callback at the last look, oldest first
};

}  // namespace convoke::pytorch
