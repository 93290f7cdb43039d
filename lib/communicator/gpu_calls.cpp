// Calls whose buffers may be on a GPU, or that are ordered on a stream.
#include <algorithm>

#include "communicator/communicator.hpp"
#include "executor/device/workspace.hpp"

namespace convoke {
namespace {

// Every rank sends its whole block to every other, so above this size a schedule moves less.
constexpr size_t kLargestForOneKernel = size_t{1} << 20;

[[noreturn]] void refuse_capture(std::string_view reason) {
  fail(CONVOKE_ERROR_UNSUPPORTED,
       "the stream is being captured, and a graph can hold a call only as one kernel: {}", reason);
}

KernelGroup& keep_for_good(std::unique_ptr<KernelGroup> group) {
  static auto& mutex = *new std::mutex;
  static auto& groups = *new std::vector<std::unique_ptr<KernelGroup>>;
  const std::lock_guard lock(mutex);
  return *groups.emplace_back(std::move(group));
}

}  // namespace

void Communicator::prepare_for_gpu(CollectiveTask& task, const CallOptions& options) {
  const bool one_buffer = task.call.operation == Operation::broadcast;
  const NamedBuffer buffers[] = {{one_buffer ? "broadcast" : "send", task.binding.input.extent()},
                                 {"recv", task.binding.output.extent(), /*is_output=*/true}};
  const std::byte* factor = task.reduction.factor_on_gpu;
  const size_t factor_bytes = factor != nullptr ? type_info(task.call.dtype).size : 0;
  task.gpu = GpuUse::of(*collectives_, buffers, options.stream, {"factor", {factor, factor_bytes}});
  if (!task.gpu) return;
  notice_failure_in_graph();

  GpuUse& use = *task.gpu;
  if (use.is_captured || (options.stream && options.stream->one_kernel)) {
    std::string obstacle = obstacle_to_one_kernel(task, options);
    if (obstacle.empty() && !use.all_on_gpu) refuse("as one kernel, it needs its buffers on a GPU");
    if (obstacle.empty()) obstacle = kernel_group(*use.device, options).obstacle;
    if (obstacle.empty()) {
      task.kernels = kernel_group_;
      task.algorithm = nullptr;
      task.call.detail += mix(0, KernelGroup::kName);
      use.buffers.clear();
      return;
    }
    if (use.is_captured) refuse_capture(obstacle);
  }
  if (use.buffers.empty()) return;
  use.workspace = collectives_->workspace_on(*use.device);
  collectives_->reserve_workspace(task);
}

void Communicator::prepare_for_gpu(MessageTask& task, const CallOptions& options) {
  const NamedBuffer buffer{name_of(task.call.operation), {task.data, task.bytes}, !task.is_send()};
  task.gpu = GpuUse::of(*messages_, {&buffer, 1}, options.stream);
  if (!task.gpu) return;
  if (task.gpu->is_captured) refuse_capture("there is none for a send or a receive");
  if (task.gpu->buffers.empty()) return;
  Workspace& workspace = *(task.gpu->workspace = messages_->workspace_on(*task.gpu->device));
  if (workspace.has_every_share()) return;
  task.peer == CONVOKE_ANY_SOURCE ? workspace.reserve_all() : workspace.reserve({&task.peer, 1});
}

// Empty if there is none. Ranks that make the same call find the same.
std::string Communicator::obstacle_to_one_kernel(const CollectiveTask& task,
                                                 const CallOptions& options) const {
  using enum Operation;
  constexpr Operation kServed[] = {allreduce, reduce_scatter, allgather, alltoall};
  const Call& call = task.call;
  if (std::ranges::count(kServed, call.operation) == 0) {
    return text("there is none for {}", name_of(call.operation));
  }
  if (call.op > CONVOKE_BXOR) return "that takes only the built-in operators";
  if (call.count == 0) return "there is none for an empty call";
  if (!layout_.is_one_host() || size() > kMostKernelRanks) {
    return text("that takes at most {} ranks, all on one host", kMostKernelRanks);
  }
  if (!options.stream->holds) return "that needs CONVOKE_OPTION_STREAM";
  if (options.algorithm != nullptr) return "the call names an algorithm";
  const bool is_large = task.binding.input.longest > kLargestForOneKernel;
  return is_large && !task.gpu->is_captured ? "the call is large" : "";
}

// The first use blocks, for two collectives of its own.
KernelGroup& Communicator::kernel_group(Device& device, const CallOptions& options) {
  if (KernelGroup* group = kernel_group_) {
    group->device.require_same(device);
    return *group;
  }
  const auto gather = [&]<class T>(const T& own) {
    std::vector<T> all(size());
    collective({.operation = Operation::allgather,
                .send = {&own},
                .recv = {all.data()},
                .count = sizeof own,
                .dtype = CONVOKE_UINT8},
               {.timeout = options.timeout});
    return all;
  };
  check_usable();
  auto group = std::make_unique<KernelGroup>(device, rank_, size());
  std::array<char, 128> problem = {};
  group->map_windows(gather(group->handle())).copy(problem.data(), problem.size() - 1);

  // From here on a peer may write to the window, and may depart. The failure of the last gather
  // leaves the obstacle in place.
  group->obstacle = "the ranks could not set it up";
  KernelGroup& kept = keep_for_good(std::move(group));
  kernel_group_ = &kept;
  const auto problems = gather(problem);
  const auto first = std::ranges::max_element(problems);
  kept.obstacle.assign(first->begin(), std::ranges::find(*first, '\0'));
  return kept;
}

std::shared_ptr<Request> Communicator::start_on_stream(std::unique_ptr<CollectiveTask> task,
                                                       const StreamOrder& order) {
  if (task->kernels == nullptr) return start_at_event(*collectives_, std::move(task), order);
  KernelGroup& group = *kernel_group_;
  if (task->gpu->is_captured) {
    check_usable();
    group.device.launch(group.describe(*task, collectives_made(), /*for_graph=*/true),
                        order.stream);
    auto ended = std::make_shared<Request>();
    ended->complete(std::nullopt).run();
    return ended;
  }

  // The lane gets the task first, since the launch may block until the kernel has ended. If the
  // call fails, a stream that is held through its request waits for the event behind the kernel.
  const KernelCollective kernel = group.describe(*task, collectives_made(), /*for_graph=*/false);
  const auto event = order.has_request ? group.device.create_event({}) : nullptr;
  task->ticket = kernel.ticket;
  task->gpu->event = event;
  std::shared_ptr<Request> request = collectives_->start(std::move(task), 0, /*awaited=*/true);
  if (fails_at_once(*request, order)) return request;
  try {
    group.device.launch(kernel, order.stream);
    if (event) event->record(order.stream);
  } catch (const Error& error) {
    announce({error.status, text("{} cannot go on: {}", name(rank_), error.message), {rank_}});
    throw;
  }
  return request;
}

std::shared_ptr<Request> Communicator::start_on_stream(std::unique_ptr<MessageTask> task,
                                                       const StreamOrder& order) {
  return start_at_event(*messages_, std::move(task), order);
}

// No task stands for a graph's kernels, so the communicator looks when the program asks it
// anything.
void Communicator::notice_failure_in_graph() {
  const KernelGroup* group = kernel_group_;
  const std::optional<FailureReport> report = group != nullptr ? group->failure() : std::nullopt;
  if (!report) return;
  const std::string peer = name(report->ranks.front());
  const auto fail_with = [&](convoke_status status, std::string_view what) {
    announce({status, text("in a call that ran as one kernel, {} {}", peer, what), report->ranks});
  };
  switch (report->kind) {
    case FailureReport::Kind::mismatch:
      return fail_with(CONVOKE_ERROR_MISMATCH, "made a different call");
    case FailureReport::Kind::closed:
      return fail_with(CONVOKE_ERROR_PEER_LOST, "had left the communicator");
    default:
      return fail_with(CONVOKE_ERROR_TIMEOUT, "did not come in time");
  }
}

}  // namespace convoke
