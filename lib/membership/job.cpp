#include "membership/job.hpp"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <future>

#include "base/log.hpp"
#include "membership/monitor.hpp"
#include "network/connection_manager.hpp"
#include "os/per_process.hpp"
#include "os/processors.hpp"
#include "os/thread.hpp"
#include "rendezvous/meeting.hpp"

namespace convoke {

using namespace std::chrono_literals;

// Runs one rank's connections and its membership protocol.
class Job::ControlThread : public std::enable_shared_from_this<ControlThread> {
 public:
  ControlThread(const JoinOptions& options, Meeting meeting,
                std::vector<network::InterfaceAddress> interfaces, Time deadline, int other_jobs)
      : self(options.rank),
        listeners_(std::move(meeting.listeners)),
        needs_every_link_(options.needs_every_link),
        start_up_deadline_(
            std::min(deadline, after(start_time_, needs_every_link_ ? options.connect_timeout()
                                                                    : kWaitForOptionalLinks))) {
    for (const network::PeerAddresses& peer : meeting.peers) members.push_back(peer.member);
    network::AddressBook book(std::move(interfaces));
    book.add(0, std::move(meeting.peers));
    const network::Identity identity = {meeting.job, self, options.size, meeting.key,
                                        options.encryption != Encryption::off};
    connections_.emplace(loop_, identity, std::move(book), listeners_, options.peer_timeout,
                         kLargestControlFrame);
    membership_ =
        Membership::create(*connections_, self, members, options.peer_timeout, other_jobs);
    connections_->deliver_to(*membership_);
    monitor_.emplace(Monitor::Setup{loop_, *membership_, *connections_, call_clock, members, self,
                                    meeting.job, options.job,
                                    Membership::longest_heartbeat_interval(other_jobs)});
  }

  // The thread shares ownership until it ends.
  void start() {
    thread_ = os::start_thread("convoke-control", [self = shared_from_this()] { self->run(); });
  }

  // Blocks until this rank is part of the control graph, or throws.
  void await_neighbours(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!start_up_ended_.wait(lock, stop, [this] { return !is_starting_; })) {
      fail(CONVOKE_ERROR_ABORTED, "start-up was aborted");
    }
    if (start_up_error_) throw Error(*start_up_error_);
  }

  // Does nothing in a forked child, where the loop's descriptors are the parent's and its lock may
  // be held.
  void post(std::function<void(Membership&)> call) {
    if (generation_ != os::fork_generation()) return;
    loop_.post([this, call = std::move(call)] { call(*membership_); });
  }

  status::Report survey() {
    return ask<status::Report>([this](auto answer) {
      monitor_->survey(status::kStatusWindow, status::kLongestSurvey, answer);
    });
  }

  network::PathReadings read_paths() {
    return ask<network::PathReadings>([this](auto answer) { answer(connections_->read_paths()); });
  }

  // Delivers what the lanes have sent, says goodbye, closes every socket and ends the thread. Only
  // the first call does anything.
  void leave() {
    std::unique_lock lock(mutex_);
    std::thread thread = std::move(thread_);
    lock.unlock();
    if (!thread.joinable()) return;
    post([this](Membership& /*membership*/) {
      is_leaving_ = true;
      connections_->begin_delivery();
    });
    thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
  }

  // Whether it has been busy delivering what the lanes sent, since this was last asked.
  bool has_been_delivering() { return has_been_delivering_.exchange(false); }

  const MemberId self;
  std::vector<Member> members;
  const std::shared_ptr<status::CallClock> call_clock = std::make_shared<status::CallClock>();

 private:
  static constexpr Duration kWaitForOptionalLinks = 2s;
  static constexpr Duration kLongestGoodbye = 250ms;

  // A rank whose start-up cannot succeed stays this long, so that its neighbours can still connect
  // and learn why.
  static constexpr Duration kLingerAfterFailure = 500ms;

  // Start-up waits this long for the probes of peers' addresses. One that a firewall drops goes on
  // in the background.
  static constexpr Duration kLongestWaitForProbes = 100ms;

  // Calls `request` on the control thread with a callback, and waits for the callback's argument.
  template <class Value>
  Value ask(auto request) {
    constexpr Duration kLongestWait = 30s;  // the thread is gone if the process is exiting
    const auto promise = std::make_shared<std::promise<Value>>();
    std::future<Value> answer = promise->get_future();
    loop_.post([request, promise] {
      request([promise](const Value& value) { promise->set_value(value); });
    });
    if (answer.wait_for(kLongestWait) == std::future_status::timeout) {
      fail(CONVOKE_ERROR_TIMEOUT, "this rank's control thread does not answer");
    }
    return answer.get();
  }

  void run() {
    never_block_this_thread_on_the_log();
    while (!is_leaving_ || connections_->is_delivering()) {
      if (is_leaving_) has_been_delivering_ = true;
      try {
        if (membership_->next_timer() <= Clock::now()) membership_->on_timer();
        const Time start_up_due = is_starting_ ? check_start_up() : kNever;
        const Time sign_of_life_due = is_leaving_ ? from_now(100ms) : kNever;
        loop_.run_one(std::min({start_up_due, sign_of_life_due, membership_->next_timer()}));
      } catch (...) {
        log(CONVOKE_LOG_WARNING, "the control thread met an error: {}", current_error().message);
      }
    }
    membership_->leave();
    connections_->flush(Clock::now() + kLongestGoodbye);
    monitor_.reset();
    membership_.reset();
    connections_.reset();
    listeners_ = {};
  }

  // Gives the time at which to check again.
  Time check_start_up() {
    const Time now = Clock::now();
    const std::vector<MemberId> missing = membership_->missing_neighbours();
    const bool has_failed = std::ranges::any_of(
        missing, [this](MemberId member) { return connections_->has_failed_for_good(member); });
    failure_deadline_ =
        has_failed ? std::min(failure_deadline_, now + kLingerAfterFailure) : kNever;

    Time due = std::min(start_up_deadline_, failure_deadline_);
    if (missing.empty()) {
      due = probes_deadline_ = std::min(probes_deadline_, now + kLongestWaitForProbes);
      if (!connections_->is_probing() || now >= due) end_start_up(std::nullopt);
    } else if (now >= due && !needs_every_link_) {
      end_start_up(std::nullopt);
    } else if (now >= due) {
      end_start_up(connections_->explain_missing_links(missing, now - start_time_));
    }
    return due;
  }

  void end_start_up(std::optional<Error> error) {
    const std::lock_guard lock(mutex_);
    is_starting_ = false;
    start_up_error_ = std::move(error);
    start_up_ended_.notify_all();
  }

  const uint32_t generation_ = os::fork_generation();
  network::EventLoop loop_;
  network::Listeners listeners_;
  std::optional<network::ConnectionManager> connections_;
  std::unique_ptr<Membership> membership_;
  std::optional<Monitor> monitor_;
  bool is_leaving_ = false;
  std::atomic<bool> has_been_delivering_ = false;

  const Time start_time_ = Clock::now();
  const bool needs_every_link_;
  const Time start_up_deadline_;
  Time failure_deadline_ = kNever;
  Time probes_deadline_ = kNever;

  std::mutex mutex_;
  std::condition_variable_any start_up_ended_;
  bool is_starting_ = true;  // the control thread, its only writer, reads it without the lock
  std::optional<Error> start_up_error_;
  std::thread thread_;
};

namespace {

using ControlThread = Job::ControlThread;

// The control threads that this process has started and not yet ended.
class LiveThreads {
 public:
  static LiveThreads& instance() { return os::per_process<LiveThreads>(); }

  int count() {
    const std::lock_guard lock(mutex_);
    return static_cast<int>(threads_.size());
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
  // a callback. So another thread does the work, and this one waits only while that makes progress.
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
    while (end.wait_for(kLongestWait) == std::future_status::timeout &&
           std::ranges::any_of(threads_, &ControlThread::has_been_delivering)) {
    }
  }

 private:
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

}  // namespace

std::shared_ptr<Job> Job::join(const JoinOptions& options, MemberFacts facts,
                               const std::stop_token& stop) {
  const Time deadline = from_now(options.timeout);
  const Member member = {os::host_name(), ::getpid(), options.transports, std::move(facts)};

  std::vector<network::InterfaceAddress> interfaces;
  Meeting meeting = {.peers = {{.member = member}}};
  if (options.size > 1) {
    interfaces = network::list_interfaces();
    network::select_addresses(interfaces, options.interfaces);  // refuses a bad list at once
    network::mark_management(interfaces, options.management_interfaces);
    meeting = meet(options, member, interfaces, deadline, stop);
  }
  auto job = std::make_shared<Job>(
      std::make_shared<ControlThread>(options, std::move(meeting), std::move(interfaces), deadline,
                                      LiveThreads::instance().count()));
  job->thread_->await_neighbours(stop);
  return job;
}

Job::Job(std::shared_ptr<ControlThread> thread) : thread_(std::move(thread)) {
  thread_->start();
  LiveThreads::instance().add(thread_);
}

Job::~Job() { LiveThreads::instance().end(thread_); }

MemberId Job::self() const { return thread_->self; }

std::span<const Member> Job::members() const { return thread_->members; }

std::shared_ptr<status::CallClock> Job::call_clock() const { return thread_->call_clock; }

status::Report Job::survey() { return thread_->survey(); }

network::PathReadings Job::read_paths() { return thread_->read_paths(); }

void Job::post(std::function<void(Membership&)> call) { thread_->post(std::move(call)); }

}  // namespace convoke
