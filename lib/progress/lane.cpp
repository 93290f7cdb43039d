// How threads drive a lane, and how they wait: spin, then yield, then sleep.
#include "progress/lane.hpp"

#include <algorithm>

#include "memory/device.hpp"
#include "memory/polling.hpp"
#include "os/processors.hpp"

namespace convoke {
namespace {

// The spin lasts a few microseconds. Ranks that are not bound to cores may share one for a while,
// and a longer spin would then only delay the peer.
constexpr int kSpins = 256;
constexpr int kEagerSpins = 32;  // the first spins skip the CPU's pause instruction, for latency
// On an oversubscribed host, a rank that waits only for other CPUs spins this long before it
// yields. It is a few context switches: enough for the ranks on those CPUs to run.
constexpr Duration kLongestOversubscribedSpin = std::chrono::microseconds(5);
constexpr Duration kLongestYield = std::chrono::milliseconds(1);

// How long closing waits for the channels to send what they still hold.
constexpr Duration kLongestLinger = std::chrono::milliseconds(500);

// Below this, waking the progress thread would cost more than the call.
constexpr size_t kWorthAThread = size_t{32} * 1024;

}  // namespace

// Holds the lane's lock for a user's thread. The progress thread stops driving while one exists,
// and is handed any remaining work when it leaves.
class Lane::Caller {
 public:
  explicit Caller(Lane& lane) : lock(lane.mutex_), lane_(lane) { count(+1); }

  ~Caller() {
    count(-1);
    lane_.hand_over(urgency);
  }

  template <class Done>
  void drive(Duration longest, Done done) {
    const bool spin = lane_.setup_.may_spin && longest > Duration::zero();
    lane_.drive(lock, spin ? kSpins : 0, from_now(longest), done);
  }

  Lock lock;
  Urgency urgency = Urgency::soon;  // of the work that it leaves to the progress thread

 private:
  void count(int change) {
    lane_.callers_.store(lane_.callers_.load(std::memory_order_relaxed) + change,
                         std::memory_order_relaxed);
  }

  Lane& lane_;
};

Lane::Lane(const LaneSetup& setup, LaneId id, size_t largest_message, size_t largest_placed)
    : setup_(setup),
      links_(
          setup.size, [this](int peer) { setup_.owner.connect(id_, peer); }, setup.offers_rdma),
      id_(id),
      largest_message_(largest_message),
      largest_arrival_(std::max(largest_message, largest_placed)),
      listens_(id == LaneId::messages),
      transports_({setup.rank, setup.size, largest_message, setup.rdma}),
      progress_thread_([this] { drive_in_background(); }, [this] { return shared_from_this(); }),
      callback_thread_([this] { return shared_from_this(); }) {}

[[gnu::flatten]] void Lane::run(Task& task) {
  {
    Caller caller(*this);
    enqueue(task);
    caller.drive(kForever, [&] { return task.done; });
  }
  if (task.error) throw Error(std::move(*task.error));
}

std::shared_ptr<Request> Lane::start(std::unique_ptr<Task> task, size_t bytes, bool awaited) {
  auto request = std::make_shared<Request>(weak_from_this());
  task->request = request;
  task->started = Clock::now();
  Caller caller(*this);
  enqueue(*task.release());
  if (bytes >= kWorthAThread) caller.urgency = Urgency::now;
  if (awaited) caller.urgency = Urgency::eventually;
  if (caller.urgency != Urgency::now) step();
  return request;
}

void Lane::wait(const Request& request, Duration longest) {
  Caller(*this).drive(longest, [&] { return request.status() != CONVOKE_PENDING; });
}

void Lane::catch_up() {
  const Caller caller(*this);
  step();
}

void Lane::close(const Error& cause) {
  Lock lock(mutex_);
  const bool healthy = !failure_ && !closed_ && tasks_.empty();
  closed_ = true;
  failure_ = {failure_ ? failure_->error : cause};
  apply_failure();
  wake_sleeper();
  sleeper_left_.wait(lock, [this] { return !has_sleeper_; });
  if (healthy) let_sends_leave();
  links_.detach_all();
  transports_.clear();
  leave_gpu();
}

void Lane::stop_threads() {
  Lock lock(mutex_);
  notify(lock);
  lock.unlock();
  progress_thread_.stop();
  callback_thread_.finish();

  // `unread` is declared before the lock so that its connections close after the unlock. A socket
  // posts events while it holds its own lock, so the other order could deadlock.
  std::vector<ControlEvent> unread;
  const std::lock_guard events_lock(events_mutex_);
  unread.swap(events_);
}

// A libfabric provider sends only while it is polled.
void Lane::let_sends_leave() {
  const Time limit = from_now(kLongestLinger);
  for (const int peer : links_.attached()) {
    while (!links_.channel(peer)->wind_down() && Clock::now() < limit) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

void Lane::enqueue(Task& task) {
  tasks_.push_back(task);
  task.deadline_noted = false;
  try {
    admit(task);
    if (task.gpu) adopt(*task.gpu);
    if (has_events_.load(std::memory_order_relaxed)) read_events();
    if (failure_) apply_failure();
  } catch (...) {
    fail_locally();
  }
  wake_sleeper();
}

void Lane::finish(Task& task) {
  if (stalled_) end_stall();
  tasks_.remove(task);
  if (!task.registrations.empty()) task.registrations.clear();
  if (task.gpu) disown(*task.gpu);
  if (is_timed_) time_finish(task);
  wake_sleeper();
  if (task.request) return complete_request(std::unique_ptr<Task>(&task));
  task.done = true;
}

void Lane::finish(Task& task, Error error) {
  task.error = std::move(error);
  finish(task);
}

[[gnu::noinline]] void Lane::complete_request(std::unique_ptr<Task> task) {
  const Notification notification = task->request->complete(std::move(task->error));
  if (task->gpu) release_streams(*task);
  if (notification.callback != nullptr) notifications_.push_back(notification);
}

template <class Done>
void Lane::drive(Lock& lock, int spins, Time until, Done done) {
  int spins_left = spins;
  while (!done()) {
    bool moved = step() || !notifications_.empty();
    if (!moved && spins_left > 0) {
      if (--spins_left < kSpins - kEagerSpins) os::spin_pause();
    } else if (!moved) {
      moved = pause(lock, until);
    }
    if (moved) spins_left = spins;
    if (!notifications_.empty()) notify(lock);
    if (until != kNever && Clock::now() >= until) break;
    if (!done()) mutex_.let_others_in();
  }
  if (!notifications_.empty()) notify(lock);
}

void Lane::drive_in_background() {
  if (callers_.load() > 0) return;  // the last one to leave hands over again
  Lock lock(mutex_);
  drive(lock, 0, kNever, [this] { return callers_ > 0 || !has_work(); });
}

bool Lane::has_work() const {
  if (!tasks_.empty() || !notifications_.empty()) return true;
  if (is_woken_.load(std::memory_order_relaxed)) return !failure_;
  return listens_ && !failure_ && (has_events_ || !links_.attached().empty());
}

void Lane::hand_over(Urgency urgency) try {
  if (!has_work()) return;
  if (urgency == Urgency::now) return progress_thread_.run_now();
  const bool can_wait =
      (tasks_.empty() || urgency == Urgency::eventually) && notifications_.empty();
  can_wait ? progress_thread_.run_eventually() : progress_thread_.run_soon();
} catch (...) {
  fail_locally();
}

// True if anything moved.
bool Lane::step() {
  bool moved = has_events_.load(std::memory_order_relaxed);
  try {
    if (moved) read_events();
    if (!halted_ && advance()) moved = true;
    if (moved && (++steps_ & unchecked_steps_) == 0) check_while_busy();
  } catch (...) {
    fail_locally();
    moved = true;
  }
  if (!moved) return false;
  if (stalled_) end_stall();
  wake_sleeper();
  return true;
}

[[gnu::noinline]] void Lane::check_while_busy() {
  maintain_woken();
  check_deadlines(Clock::now());
}

// Waits a little after a step that moved nothing: by yielding at first, and later by sleeping. True
// if something has moved since.
[[gnu::noinline]] bool Lane::pause(Lock& lock, Time until) try {
  if (maintain_woken()) return true;
  const Time now = Clock::now();
  if (!stalled_) begin_stall(now);
  time_pause(now);
  if (!tasks_.empty() && now - stall_.since < kLongestYield) {
    if (now >= until) return false;
    if (!setup_.may_spin && now - stall_.since < kLongestOversubscribedSpin &&
        has_nobody_to_yield_to()) {
      return false;
    }
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
    return false;
  }

  const bool had_failed = halted_ && failure_;
  until = std::min(until, inspect(now));
  if (!had_failed && halted_ && failure_) return true;
  if (gpu_tasks_ > 0) until = std::min(until, now + gpu_poll_interval(now - stall_.since));
  if (!has_sleeper_) return sleep(lock, until);
  sleeper_left_.wait_until(lock, until);
  return false;
} catch (...) {
  fail_locally();
  return true;
}

// If the other ranks on this CPU are waiting too, yielding helps none of them, and may leave this
// rank off the CPU when its message comes.
bool Lane::has_nobody_to_yield_to() {
  const int cpu = os::current_cpu();
  if (std::exchange(shown_cpu_, cpu) != cpu) {
    for (const int peer : links_.attached()) {
      if (LocalPeer* local = links_.local_peer(peer)) local->show_cpu(cpu);
    }
  }
  return waits_for_other_cpus(cpu);
}

bool Lane::sleep(Lock& lock, Time until) {
  std::vector<int> senders;
  std::vector<Channel*> armed;
  std::vector<pollfd> handles;
  if (!halted_) {
    list_senders(senders);
    senders.insert(senders.end(), woken_.begin(), woken_.end());
    std::sort(senders.begin(), senders.end());
    for (const int peer : links_.attached()) {
      const Interest interest{.reading = std::binary_search(senders.begin(), senders.end(), peer),
                              .writing = !links_.has_sent(peer, links_.last_serial()),
                              .for_call = !tasks_.empty()};
      Channel* channel = links_.channel(peer);
      if ((!interest.reading && !interest.writing) || channel->closed(Check::cheap)) continue;
      armed.push_back(channel);
      handles.push_back(channel->arm(interest));
    }
  }
  handles.push_back(doorbell_.handle());

  bool moved = false;
  for (const Time wake : {std::min(until, Clock::now() + kArmingDelay), until}) {
    moved = step();
    if (moved) break;
    has_sleeper_ = true;
    sleeper_woken_ = false;
    lock.unlock();
    const bool ready = os::wait_for_any(handles, wake - Clock::now());
    lock.lock();
    has_sleeper_ = false;
    sleeper_left_.notify_all();
    if (ready || sleeper_woken_) break;
  }

  if (handles.back().revents != 0) doorbell_.reset();
  for (size_t i = 0; i < armed.size(); ++i) armed[i]->disarm(handles[i].revents);
  return moved;
}

// Wakes the thread that sleeps on the channels, because its task may have ended, or it may have to
// wait on other channels now.
void Lane::wake_sleeper() {
  if (has_sleeper_ && !std::exchange(sleeper_woken_, true)) doorbell_.ring();
}

[[gnu::noinline]] void Lane::notify(Lock& lock) {
  if (notifications_.empty()) return;
  const std::vector<Notification> due = std::exchange(notifications_, {});
  if (Device::any_is_open() && callback_thread_.take(due)) return;
  lock.unlock();
  for (const Notification& notification : due) notification.run();
  lock.lock();
}

}  // namespace convoke
