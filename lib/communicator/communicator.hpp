// One rank's view of a group: it checks calls and hands them to its two lanes, and it stands
// between those lanes and the control plane.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "algorithms/decision.hpp"
#include "communicator/arguments.hpp"
#include "communicator/facts.hpp"
#include "communicator/operators.hpp"
#include "communicator/recent_calls.hpp"
#include "communicator/trouble.hpp"
#include "membership/job.hpp"
#include "progress/collective_lane.hpp"
#include "progress/message_lane.hpp"
#include "settings/settings.hpp"

namespace convoke {

struct CallOptions {
  bool asynchronous = false;
  bool awaited = false;  // its caller is about to drive it
  bool exact = false;
  std::optional<Duration> timeout;
  const char* algorithm = nullptr;
  std::optional<StreamOrder> stream;  // makes the call asynchronous
};

struct MessageArguments {
  Operation operation = Operation::send;
  const void* data = nullptr;
  size_t count = 0;
  convoke_dtype dtype = CONVOKE_UINT8;
  int peer = 0;
  int tag = 0;
  convoke_envelope* envelope = nullptr;
};

inline constexpr GroupId kRootGroup = mix(0, "root");

// What a root communicator shares with its descendants.
struct Family {
  Settings settings;
  std::shared_ptr<Trace> trace;
  std::shared_ptr<Job> job;
  SharedFacts facts;
  RdmaOptions rdma;
  bool offers_rdma = false;
};

class Communicator final : private LaneOwner {
 public:
  using Ptr = std::shared_ptr<Communicator>;

  // Blocks until it has made a communicator, or a stop is requested. Its parent must outlive it.
  using Maker = std::function<Ptr(const std::stop_token&)>;

  // Making groups: groups.cpp.
  static Ptr create(const Settings& settings, const std::stop_token& stop);
  std::shared_ptr<Request> split(int color, int key, const CallOptions& options,
                                 std::function<void(Ptr)> deliver);
  Ptr subgroup(std::span<const int> ranks, uint64_t tag);
  Maker prepare_shrink(std::span<const int> exclude, const CallOptions& options);
  Maker prepare_grow(int size, std::shared_ptr<const StoreAddress> store,
                     const CallOptions& options);

  // Agreeing: agree.cpp. The returned function blocks until the ranks have agreed, or until an
  // abort or a close. This communicator must outlive it.
  using Agreer = std::function<bool()>;
  Agreer begin_agreement(bool ok, const CallOptions& options);

  Communicator(std::shared_ptr<const Family> family, GroupId id, std::vector<MemberId> members);
  ~Communicator() override;

  // Calls: calls.cpp. An asynchronous one returns its request.
  std::shared_ptr<Request> collective(const CollectiveArguments& arguments,
                                      const CallOptions& options);
  std::shared_ptr<Request> message(const MessageArguments& arguments, const CallOptions& options);

  // Uses up the sequence number of a collective that has been refused.
  void skip_turn(Operation operation) { collectives_->skip_turn(operation); }
  uint64_t collectives_made() const { return collectives_->calls_made(); }

  void abort();

  // Ends pending calls. Afterwards the object is used only by a shrink or a grow that is under way.
  void close();

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(members_.size()); }

  // Null while it is usable. Once set, it never changes.
  const Error* failure();

  Operators& operators() { return operators_; }
  convoke_peer_info peer_info(int rank) const;
  uint64_t counter(convoke_counter counter, int peer, convoke_transport transport) const;
  Job& job() const { return *family_->job; }

 private:
  class Observer;
  struct Agreement;

  void connect(LaneId lane, int rank) override;
  void report(FailureReport report) override;
  void announce(Error cause) override;
  std::string name(int rank) const override;

  void fail_lanes(const Failure& failure, std::unique_lock<std::mutex> lock);
  void log_failure(const Error& cause) const;
  void check_usable();
  status::Progress progress() const;
  std::array<Lane*, 2> lanes() const { return {collectives_.get(), messages_.get()}; }

  bool is_repeatable(const CollectiveArguments& arguments, const CallOptions& options) const;
  std::shared_ptr<Request> submit_collective(const CollectiveArguments& arguments,
                                             const CallOptions& options);
  void prepare(CollectiveTask& task, const CollectiveArguments& arguments,
               const CallOptions& options);
  const Algorithm& choose_algorithm(const Call& call, size_t bytes,
                                    const CallOptions& options) const;
  template <class TaskType, class Prepare>
  std::shared_ptr<Request> submit(Lane& lane, const CallOptions& options, Prepare prepare);
  Duration timeout_of(const CallOptions& options) const {
    return options.timeout.value_or(family_->settings.join.timeout);
  }

  // gpu_calls.cpp
  void prepare_for_gpu(CollectiveTask& task, const CallOptions& options);
  void prepare_for_gpu(MessageTask& task, const CallOptions& options);
  std::string obstacle_to_one_kernel(const CollectiveTask& task, const CallOptions& options) const;
  KernelGroup& kernel_group(Device& device, const CallOptions& options);
  std::shared_ptr<Request> start_on_stream(std::unique_ptr<CollectiveTask> task,
                                           const StreamOrder& order);
  std::shared_ptr<Request> start_on_stream(std::unique_ptr<MessageTask> task,
                                           const StreamOrder& order);
  void notice_failure_in_graph();

  static Ptr join(const Settings& settings, Duration timeout, std::shared_ptr<Trace> trace,
                  const std::stop_token& stop);
  Ptr join_together(const Communicator& parent, const Settings& settings, Duration timeout);
  GroupId next_id_like(GroupId id);
  Ptr make_child(GroupId id, std::span<const int> ranks) const;
  Ptr shrink(const std::vector<int>& exclude, Time deadline, const std::stop_token& stop);

  std::shared_ptr<Agreement> next_agreement(bool ok);
  void run_allreduces(Agreement& agreement, const CallOptions& options);
  bool finish_agreement(Agreement& agreement, Time deadline, const std::stop_token& stop);
  AgreementStatus agreement_status() const;

  const std::shared_ptr<const Family> family_;
  const GroupId id_;
  const std::vector<MemberId> members_;
  const int rank_;
  const Layout layout_;
  const DecisionTable decisions_;
  const bool holds_votes_;  // before long calls; see collective_lane_votes.cpp

  Operators operators_;
  std::vector<std::atomic<convoke_gpu_path>> gpu_paths_;
  std::shared_ptr<CollectiveLane> collectives_;
  std::shared_ptr<MessageLane> messages_;
  std::shared_ptr<Observer> observer_;
  RecentCalls recent_calls_;
  std::atomic<KernelGroup*> kernel_group_ = nullptr;  // made on first use, and never destroyed

  Trouble trouble_;  // its failure, or a rank's departure; either stops a grow

  mutable std::mutex mutex_;
  std::optional<Error> failure_;
  std::map<GroupId, uint64_t> subgroups_made_;
  std::stop_source next_abort_;  // stops an agreement or a shrink, which may follow an abort
  std::stop_source closing_;
  uint64_t agreements_finished_ = 0;
  bool last_answer_ = false;
  std::shared_ptr<Agreement> agreement_;  // the one that has begun, and has no answer yet
};

// Runs a blocking call from the stack, so that it allocates nothing. `prepare` fills in the task,
// and returns about how many bytes it moves.
template <class TaskType, class Prepare>
std::shared_ptr<Request> Communicator::submit(Lane& lane, const CallOptions& options,
                                              Prepare prepare) {
  if (options.asynchronous) {
    auto task = std::make_unique<TaskType>();
    task->timeout = timeout_of(options);
    const size_t bytes = prepare(*task);
    if (options.stream) return start_on_stream(std::move(task), *options.stream);
    return lane.start(std::move(task), bytes, options.awaited);
  }
  TaskType task;
  task.timeout = timeout_of(options);
  prepare(task);
  lane.run(task);
  return nullptr;
}

}  // namespace convoke
