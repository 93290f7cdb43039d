// A lane is a queue of calls, with its own connections and its own lock. A communicator has two:
// one for collectives, and one for sends and receives.
//
// Calls move only while a thread drives the lane, which means calling `advance` in a loop. A thread
// that waits for one call drives them all. When no thread waits, the lane's progress thread does.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

#include "executor/links.hpp"
#include "membership/group.hpp"
#include "os/doorbell.hpp"
#include "progress/callback_thread.hpp"
#include "progress/handoff_mutex.hpp"
#include "progress/progress_thread.hpp"
#include "progress/task.hpp"
#include "progress/trace.hpp"
#include "status/call_clock.hpp"
#include "transports/transports.hpp"

namespace convoke {

class DeviceLinks;

// What a lane needs from its communicator. None of it blocks.
class LaneOwner {
 public:
  virtual ~LaneOwner() = default;

  virtual void connect(LaneId lane, int rank) = 0;

  // Asks the control plane to find the rank at fault. The result is posted to the lane as a
  // Failure.
  virtual void report(FailureReport report) = 0;

  // Fails the communicator on every rank, this one included.
  virtual void announce(Error cause) = 0;

  // "rank 5 (node-b, pid 4121)".
  virtual std::string name(int rank) const = 0;
};

struct LaneSetup {
  LaneOwner& owner;
  GroupId group;
  int rank;
  int size;
  bool may_spin;  // false if the host is oversubscribed
  std::shared_ptr<Trace> trace;
  std::shared_ptr<status::CallClock> clock;
  RdmaOptions rdma;
  bool offers_rdma;
  std::span<std::atomic<convoke_gpu_path>> gpu_paths;  // by peer; they last as long as the owner
};

class Lane : public std::enable_shared_from_this<Lane> {
 public:
  struct Connected {
    int rank;
    Connection connection;
  };
  struct Departed {
    int rank;
    bool orderly;
  };
  struct Woken {  // the socket to that rank needs maintenance, as after a failover
    int rank;
  };
  using ControlEvent = std::variant<Connected, Departed, Woken, Failure>;

  virtual ~Lane() = default;

  // Makes a blocking call. Throws if it fails.
  void run(Task& task);

  // Makes an asynchronous call. A small one takes its first step on this thread, since waking the
  // progress thread would cost more. So does one that is `awaited`, whose caller is about to
  // `wait`.
  std::shared_ptr<Request> start(std::unique_ptr<Task> task, size_t bytes, bool awaited = false);
  void wait(const Request& request, Duration longest);
  void catch_up();  // ends the calls that need no more work
  void expect_no_caller() { progress_thread_.run_now(); }

  // Ends every call with `cause` and drops the connections. The owner is not used again.
  void close(const Error& cause);

  // Follows `close`, and runs the callbacks that are still due.
  void stop_threads();

  // These never wait for the lane's lock.
  void interrupt_operator();
  void post(ControlEvent event);
  std::optional<status::Stall> stall() const;  // set once a wait is long enough to sleep
  std::vector<int> connected_peers() const;
  const Traffic& traffic(int peer) const { return links_.traffic(peer); }

  // The lane's first call on a GPU's memory ties it to that GPU. Null before then.
  Device* gpu() const;
  std::shared_ptr<Workspace> workspace_on(Device& gpu);

 protected:
  // `largest_placed` is a higher limit for messages that are always received straight into their
  // destination, and so need no buffer.
  Lane(const LaneSetup& setup, LaneId id, size_t largest_message, size_t largest_placed = 0);

  // Gives a new task its sequence number, if the lane has them.
  virtual void admit(Task& task) = 0;

  // Does a bounded amount of work, without blocking. True if anything moved.
  virtual bool advance() = 0;

  // Adds the ranks that the last `advance` left the task waiting for.
  virtual void list_waits(const Task& task, std::vector<int>& ranks) const = 0;

  // The peers whose next message would let `advance` move.
  virtual void list_senders(std::vector<int>& peers) const = 0;

  // True if this rank waits only for ranks on other CPUs, and the ranks that share its CPU are
  // known to be waiting too.
  virtual bool waits_for_other_cpus(int /*cpu*/) const { return false; }

  virtual void on_departure(Departed /*departed*/) {}

  void finish(Task& task);
  void finish(Task& task, Error error);

  // The spin is over, and nothing has moved since it began.
  bool is_stalled() const { return stalled_; }

  // Starts timing a task. Without this, a task is timed only once it stalls.
  void time_start(Task& task);

  // Reports a problem, and stops the lane until the control plane has named the rank at fault.
  void halt(FailureReport report);

  // Call these around a user's reduction operator. It runs under the lane's lock, and may block in
  // the GPU's driver on a stream that is waiting for this lane. To break that deadlock, another
  // thread may release the streams meanwhile with `interrupt_operator`. These throw if it has.
  void enter_operator();
  void leave_operator();

  const LaneSetup setup_;
  std::shared_ptr<DeviceLinks> device_;  // null until a call has memory on a GPU
  Links links_;
  TaskList tasks_;
  Duration longest_round_trip_{};  // of the connections so far

 private:
  using Lock = std::unique_lock<HandoffMutex>;
  class Caller;

  // A call that never stalls must still notice its deadline, so a busy lane reads the clock once in
  // every 256 steps.
  static constexpr uint32_t kUsualUncheckedSteps = 255;

  // A stall is first reported after this long.
  static constexpr Duration kSlow = std::chrono::seconds(1);

  static void sort_without_repeats(std::vector<int>& ranks);

  // A time without progress that has outlasted the spin.
  struct Stall {
    Time since;
    Time next_report;
    std::vector<int> ranks;
    bool published = false;
    std::vector<std::pair<const Task*, int>>
        tasks;  // each with a rank that it needs; only for a trace
  };

  // Driving: lane.cpp.
  void enqueue(Task& task);
  void complete_request(std::unique_ptr<Task> task);
  template <class Done>
  void drive(Lock& lock, int spins, Time until, Done done);
  void drive_in_background();
  bool has_work() const;
  void let_sends_leave();
  enum class Urgency : uint8_t { eventually, soon, now };
  void hand_over(Urgency urgency);
  bool step();
  void check_while_busy();
  bool pause(Lock& lock, Time until);
  bool has_nobody_to_yield_to();
  bool sleep(Lock& lock, Time until);
  void wake_sleeper();
  void notify(Lock& lock);

  // Events from the control thread: lane_events.cpp.
  void read_events();
  void attach(Connected connected);
  bool maintain_woken();

  // Where the time goes: lane_timing.cpp.
  using State = status::CallClock::State;
  void begin_stall(Time now);
  void end_stall();
  void publish_stall();
  void time_pause(Time now);
  void time_finish(Task& task);
  void set_state(State state, Time now);
  TracedCall traced(const Task& task) const;

  // Watching for trouble: lane_failure.cpp.
  Time inspect(Time now);
  void discount_suspension(Time now);
  Time check_deadlines(Time now);
  Time check_stall(Time now);
  FailureReport make_report(FailureReport::Kind kind, const Task& task) const;
  void fail_locally() noexcept;
  void apply_failure();
  void fail_task(Task& task);

  // Calls that use a GPU: lane_gpu.cpp.
  void adopt(GpuUse& use);
  void disown(GpuUse& use);
  void wrap_channel(int peer);
  void quiesce_gpu();
  void leave_gpu();
  void release_streams_early();

  const LaneId id_;
  const size_t largest_message_;
  const size_t largest_arrival_;
  const bool listens_;  // it reads messages even while it has no task
  Transports transports_;

  HandoffMutex mutex_;
  std::atomic<int> callers_ = 0;  // changes under the lock
  uint32_t steps_ = 0;
  std::vector<Notification> notifications_;
  bool closed_ = false;

  // One thread at a time sleeps on the channels. Others wait for it to wake.
  bool has_sleeper_ = false;
  bool sleeper_woken_ = false;
  std::condition_variable_any sleeper_left_;
  os::Doorbell doorbell_;

  std::vector<int> woken_;  // the peers whose channels need `maintain`
  int shown_cpu_ = -1;
  bool stalled_ = false;
  Stall stall_;
  State state_ = State::outside;
  bool is_timed_ = setup_.trace != nullptr;  // it has a trace, or is not `outside`
  std::map<const Task*, std::map<int, Duration>> traced_waits_;  // by the rank that was needed
  bool halted_ = false;
  std::optional<FailureReport> report_;  // why it halted, while it waits for the diagnosis
  Time diagnosis_due_;
  Time next_deadline_;  // the earliest among the tasks with `deadline_noted`, or before it
  Time last_check_;     // when the deadlines were last checked
  Duration check_interval_{};
  uint32_t unchecked_steps_ = kUsualUncheckedSteps;  // a mask for `steps_`
  std::optional<Failure> failure_;

  int gpu_tasks_ = 0;
  mutable std::mutex workspace_mutex_;
  std::shared_ptr<Workspace> workspace_;

  std::mutex operator_mutex_;
  bool is_in_operator_ = false;
  bool is_interrupted_ = false;
  bool has_released_early_ = false;

  mutable std::mutex events_mutex_;
  std::atomic<bool> has_events_ = false;
  std::atomic<bool> is_woken_ = false;  // a Woken event is unread, or `woken_` is not empty
  std::vector<ControlEvent> events_;
  std::optional<status::Stall> published_stall_;
  std::vector<int> connected_peers_;

  ProgressThread progress_thread_;
  CallbackThread callback_thread_;
};

}  // namespace convoke
