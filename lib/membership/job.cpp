#include "membership/job.hpp"

#include <unistd.h>

#include <atomic>
#include <climits>
#include <future>
#include <mutex>
#include <set>

#include "membership/control_thread.hpp"
#include "os/thread.hpp"

namespace convoke {
namespace {

// The control threads that this process has started and not yet ended.
class LiveThreads {
 public:
  // Never destroyed. A forked child starts afresh: it has none of the threads, and may have
  // inherited a locked mutex.
  static LiveThreads& instance() {
    static std::atomic<LiveThreads*> current = nullptr;
    LiveThreads* seen = current.load();
    if (seen != nullptr && seen->generation_ == os::fork_generation()) return *seen;
    auto fresh = std::make_unique<LiveThreads>();
    fresh->inherited_ = seen;
    return current.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
  }

  void add(const std::shared_ptr<ControlThread>& thread) {
    const std::lock_guard lock(mutex_);
    threads_.insert(thread);
  }

  // Leaves alone a thread that belongs to a parent process.
  void end(const std::shared_ptr<ControlThread>& thread) {
    std::unique_lock lock(mutex_);
    if (threads_.erase(thread) == 0) return;
    lock.unlock();
    thread->leave();
  }

  // The exiting thread may hold a lock that a control thread needs, if it is in a signal handler or
  // a callback. So another thread does the work, and this one waits only so long.
  void end_all_at_exit() {
    constexpr Duration kLongestWait = std::chrono::seconds(1);
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || threads_.empty()) return;
    const auto ended = std::make_shared<std::promise<void>>();
    const std::future<void> end = ended->get_future();
    os::start_thread("convoke-exit", [threads = threads_, ended] {
      for (const auto& thread : threads) thread->leave();
      ended->set_value();
    }).detach();
    end.wait_for(kLongestWait);
  }

 private:
  const uint32_t generation_ = os::fork_generation();
  LiveThreads* inherited_ = nullptr;  // kept reachable, for leak checkers
  std::mutex mutex_;
  std::set<std::shared_ptr<ControlThread>> threads_;
};

// Runs after the program's own exit handlers and static destructors, which may still communicate.
[[gnu::destructor]] void say_goodbye_at_exit() {
  try {
    LiveThreads::instance().end_all_at_exit();
  } catch (const std::exception&) {
    return;  // the peers see the sockets close instead
  }
}

class ThreadedJob final : public Job {
 public:
  explicit ThreadedJob(std::shared_ptr<ControlThread> thread) : thread_(std::move(thread)) {
    LiveThreads::instance().add(thread_);
  }
  ~ThreadedJob() override { LiveThreads::instance().end(thread_); }

  MemberId self() const override { return thread_->self(); }
  std::span<const Member> members() const override { return thread_->members(); }

  void open_group(GroupId group, std::vector<MemberId> members,
                  std::shared_ptr<GroupObserver> observer) override {
    post(&Membership::open_group, group, membership::Roster(this->members(), std::move(members)),
         std::move(observer));
  }

  void close_group(GroupId group) override { post(&Membership::close_group, group); }

  void connect(GroupId group, LaneId lane, int rank) override {
    post(&Membership::connect, group, lane, rank);
  }

  void report(GroupId group, FailureReport report) override {
    post(&Membership::report, group, std::move(report));
  }

  void announce(GroupId group, Failure failure) override {
    post(&Membership::announce, group, std::move(failure));
  }

  void shrink(GroupId group, std::vector<int> exclude, Time deadline,
              ShrinkCallback done) override {
    post(&Membership::shrink, group, std::move(exclude), deadline, std::move(done));
  }

  void abandon_shrink(GroupId group) override { post(&Membership::abandon_shrink, group); }

  void agree(GroupId group, bool ok, Time deadline, AgreementCallback done) override {
    post(&Membership::agree, group, ok, deadline, std::move(done));
  }

  void abandon_agreement(GroupId group) override { post(&Membership::abandon_agreement, group); }

 private:
  template <class... Args>
  void post(void (Membership::*method)(Args...), Args... arguments) {
    // In a forked child the loop's descriptors are the parent's, and its lock may be held.
    if (generation_ != os::fork_generation()) return;
    thread_->post([method, ... arguments = std::move(arguments)](Membership& membership) mutable {
      (membership.*method)(std::move(arguments)...);
    });
  }

  const uint32_t generation_ = os::fork_generation();
  std::shared_ptr<ControlThread> thread_;
};

Member this_member(const JoinOptions& options, MemberFacts facts) {
  char host_name[HOST_NAME_MAX + 1] = {};
  ::gethostname(host_name, HOST_NAME_MAX);
  return {host_name, ::getpid(), options.transports, std::move(facts)};
}

}  // namespace

std::shared_ptr<Job> Job::join(const JoinOptions& options, MemberFacts facts,
                               const std::stop_token& stop) {
  const Time deadline = from_now(options.timeout);
  const Member member = this_member(options, std::move(facts));
  std::vector<network::InterfaceAddress> interfaces;
  Meeting meeting = {.peers = {{.member = member}}};
  if (options.size > 1) {
    interfaces = network::list_interfaces();
    network::select_addresses(interfaces, options.interfaces);  // refuses a bad list at once
    network::mark_management(interfaces, options.management_interfaces);
    meeting = meet(options, member, interfaces, deadline, stop);
  }
  const auto thread =
      ControlThread::start(options, std::move(meeting), std::move(interfaces), deadline);
  auto job = std::make_shared<ThreadedJob>(thread);
  thread->await_neighbours(stop);
  return job;
}

}  // namespace convoke
