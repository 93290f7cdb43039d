#include "sequence.hpp"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <atomic>

#include "interpreter.hpp"

namespace convoke::pytorch {
namespace {

// The future whose callbacks this thread is running.
thread_local Sequence::FutureId running_future = 0;

}  // namespace

// A Future does not tell whether it has callbacks. An explicit instantiation may name its members.
template <auto mutex, auto callbacks>
struct FutureMembers {
  friend bool may_have_callbacks(c10::ivalue::Future& future) {
    const std::lock_guard lock(future.*mutex);
    return future.completed() || !(future.*callbacks).empty();
  }
};
template struct FutureMembers<&c10::ivalue::Future::mutex_, &c10::ivalue::Future::callbacks_>;

Sequence::FutureId Sequence::new_id() {
  static std::atomic<FutureId> last = 0;
  return ++last;
}

void Sequence::expect_callbacks(FutureId id, Future future) {
  const std::lock_guard lock(mutex_);
  unplaced_.push_back({std::this_thread::get_id(), id, nullptr, std::move(future), running_future});
}

void Sequence::run_callbacks(FutureId id, c10::function_ref<void()> complete) {
  const auto give_up_place = c10::make_scope_exit([&, outer = std::exchange(running_future, id)] {
    running_future = outer;
    Entries done;  // freed outside the lock, since that may take the GIL
    const std::lock_guard lock(mutex_);
    if (const auto place = place_of(id); place != queue_.end()) {
      place_futures_with_callbacks();  // those that the callbacks have left behind
      done.splice(done.end(), queue_, place);
      start_what_is_due(done);
    } else if (const auto entry = std::ranges::find(unplaced_, id, &Entry::id);
               entry != unplaced_.end()) {
      done.splice(done.end(), unplaced_, entry);
    }
  });
  complete();
}

bool Sequence::is_my_turn() {
  const std::lock_guard lock(mutex_);
  return is_my_turn_locked();
}

void Sequence::await_my_turn() {
  wait_interruptibly([this](Milliseconds slice) {
    std::unique_lock lock(mutex_);
    return is_my_turn_locked() ||
           advanced_.wait_for(lock, slice, [this] { return is_my_turn_locked(); });
  });
}

void Sequence::defer(std::function<void()> start) {
  Entries done;
  const std::lock_guard lock(mutex_);
  queue_.insert(place_of(running_future), {std::this_thread::get_id(), 0, std::move(start), {}, 0});
  start_what_is_due(done);
}

void Sequence::defer_and_hold(std::function<void()> start) {
  defer([this, start = std::move(start)] {
    is_held_ = true;
    start();
  });
}

void Sequence::pass_turn() {
  Entries done;
  const std::lock_guard lock(mutex_);
  is_held_ = false;
  start_what_is_due(done);
}

bool Sequence::is_my_turn_locked() {
  place_futures_with_callbacks();
  if (is_held_) return false;
  if (const auto place = place_of(running_future); place != queue_.end()) {
    return place == queue_.begin();
  }
  // Another thread's callback may be waiting for this thread, so it must not be waited for.
  return std::ranges::none_of(queue_, [](const Entry& entry) {
    return entry.thread == std::this_thread::get_id() || (entry.start && running_future == 0);
  });
}

// It looks at the newest first, since another thread may be attaching callbacks oldest first.
void Sequence::place_futures_with_callbacks() {
  Entries found;
  for (auto after = unplaced_.end(); after != unplaced_.begin();) {
    const auto entry = std::prev(after);
    if (may_have_callbacks(*entry->future)) {
      found.splice(found.begin(), unplaced_, entry);
    } else {
      after = entry;
    }
  }
  while (!found.empty()) queue_.splice(place_of(found.front().parent), found, found.begin());
}

Sequence::Entries::iterator Sequence::place_of(FutureId id) {
  return id == 0 ? queue_.end() : std::ranges::find(queue_, id, &Entry::id);
}

void Sequence::start_what_is_due(Entries& started) {
  while (!is_held_ && !queue_.empty() && queue_.front().start) {
    queue_.front().start();
    started.splice(started.end(), queue_, queue_.begin());
  }
  advanced_.notify_all();
}

}  // namespace convoke::pytorch
