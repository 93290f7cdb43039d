// A lane is one communicator's queue of calls of one kind, with its own connections and its own
// lock. Whichever thread waits for a call drives the whole lane. When none does, the lane's
// progress thread takes over.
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
#include "progress/polite_mutex.hpp"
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

  // Asks for a diagnosis, which comes back as a Failure.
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
  bool may_spin;  // false where ranks outnumber the host's CPUs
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
  struct Woken {  // by its socket to that rank
    int rank;
  };
  using News = std::variant<Connected, Departed, Woken, Failure>;

  virtual ~Lane() = default;

  // Makes a blocking call. Throws if it fails.
  void run(Task& task);

  // Makes an asynchronous call. A small one starts on this thread, in the hope of a prompt `wait`.
  // So does one that is `awaited`, whose caller has promised that.
  std::shared_ptr<Request> start(std::unique_ptr<Task> task, size_t bytes, bool awaited = false);
  void wait(const Request& request, Duration longest);
  void catch_up();  // ends the calls that need no more work
  void expect_no_caller() { progress_thread_.run_now(); }

  // Ends every call with `cause` and drops the connections. The owner is not used again.
  void close(const Error& cause);

  // These never wait for the lane's lock.
  void interrupt_operator();
  void post(News news);
  std::optional<status::Stall> stall() const;  // if it has outlasted the yielding
  std::vector<int> connected_peers() const;
  const Traffic& traffic(int peer) const { return links_.traffic(peer); }

  // The lane's first call on a GPU's memory ties it to that GPU. Null before then.
  Device* gpu() const;
  std::shared_ptr<Workspace> workspace_on(Device& gpu);

 protected:
  // `largest_placed`: of messages that are only ever placed, if those can be larger.
  Lane(const LaneSetup& setup, LaneId id, size_t largest_message, size_t largest_placed = 0);

  // Gives a new task its sequence number, if the lane has them.
  virtual void admit(Task& task) = 0;

  // Does a bounded amount of work, without blocking. True if anything moved.
  virtual bool advance() = 0;

  // Adds the ranks that the last `advance` left the task waiting for.
  virtual void list_waits(const Task& task, std::vector<int>& ranks) const = 0;

  // The peers whose next message would let `advance` move.
  virtual void list_senders(std::vector<int>& peers) const = 0;

  // Whether the ranks on this CPU are all waiting, as this one is, for ranks on others.
  virtual bool waits_for_other_cpus(int /*cpu*/) const { return false; }

  virtual void on_departure(Departed /*departed*/) {}

  void finish(Task& task);
  void finish(Task& task, Error error);

  // The spin is over, and nothing has moved since it began.
  bool is_stalled() const { return stalled_; }

  // For a task that is worth timing even if it never waits.
  void time_start(Task& task);

  // Stops the lane until the diagnosis comes.
  void halt(FailureReport report);

  // A user's operator runs under the lane's lock, and may block in the GPU's driver until a stream
  // that the lane holds goes on. So between these two, `interrupt_operator` may release the streams
  // from another thread. They throw if it has.
  void enter_operator();
  void leave_operator();

  const LaneSetup setup_;
  std::shared_ptr<DeviceLinks> device_;  // null until a call has memory on a GPU
  Links links_;
  TaskList tasks_;
  Duration longest_round_trip_{};  // of the connections so far

 private:
  using Lock = std::unique_lock<PoliteMutex>;
  class Caller;

  // A call that never stalls must still notice its deadline.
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
  void look_up_from_work();
  bool pause(Lock& lock, Time until);
  bool has_nobody_to_yield_to();
  bool sleep(Lock& lock, Time until);
  void wake_sleeper();
  void notify(Lock& lock);

  // lane_news.cpp.
  void read_news();
  void attach(Connected connected);
  bool attend_to_woken();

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

  PoliteMutex mutex_;
  std::atomic<int> callers_ = 0;  // changes under the lock
  uint32_t steps_ = 0;
  std::vector<Notification> notifications_;
  bool closed_ = false;

  // One thread at a time sleeps on the channels. Others wait for it to wake.
  bool has_sleeper_ = false;
  bool sleeper_woken_ = false;
  std::condition_variable_any sleeper_left_;
  os::Doorbell doorbell_;

  std::vector<int> woken_;  // the peers whose channels need `attend`
  int shown_cpu_ = -1;
  bool stalled_ = false;
  Stall stall_;
  State state_ = State::outside;
  bool is_timed_ = setup_.trace != nullptr;  // it has a trace, or is not `outside`
  std::map<const Task*, std::map<int, Duration>> traced_waits_;  // by the rank that was needed
  bool halted_ = false;
  std::optional<FailureReport> report_;  // why it halted, while it waits for the diagnosis
  Time diagnosis_due_;
  Time next_deadline_;  // no noted task's is earlier
  Time last_check_;     // of the deadlines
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

  mutable std::mutex news_mutex_;
  std::atomic<bool> has_news_ = false;
  std::atomic<bool> is_woken_ = false;  // by some of the news, or for `woken_`
  std::vector<News> news_;
  std::optional<status::Stall> published_stall_;
  std::vector<int> connected_peers_;

  ProgressThread progress_thread_;
  CallbackThread callback_thread_;
};

}  // namespace convoke
