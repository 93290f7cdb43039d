// Turns a communicator's calls into tasks for its lanes.
#include <algorithm>

#include "communicator/communicator.hpp"
#include "memory/vendor.hpp"

namespace convoke {
namespace {

[[gnu::noinline]] const Algorithm& named_algorithm(std::string_view name, Operation operation,
                                                   bool in_rank_order) {
  const Algorithm* named = find_algorithm(operation, name);
  if (named != nullptr && (named->in_rank_order || !in_rank_order)) return *named;

  std::string choices;
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.operation != operation || (in_rank_order && !algorithm.in_rank_order)) continue;
    choices += text("{}{}", choices.empty() ? "" : ", ", algorithm.name);
  }
  const auto names = algorithm_names();
  if (std::find(names.begin(), names.end(), name) == names.end()) {
    refuse("there is no algorithm '{}'; this call can use {}", name, choices);
  }
  fail(CONVOKE_ERROR_UNSUPPORTED, "the algorithm '{}' cannot {}; this call can use {}", name,
       named == nullptr ? text("run {}", name_of(operation)) : "combine ranks in order", choices);
}

// From these sizes, it pays for the ranks to agree first on a window or on wide tiles, at the cost
// of a small allreduce. See progress/collective_lane_votes.cpp.
constexpr size_t kWorthAWindow = size_t{1} << 20;
constexpr size_t kWorthWideTiles = size_t{256} << 10;

// Whether the call may have `least` bytes on some rank. All ranks must decide alike, and in an
// alltoallv they do not know each other's counts.
bool may_reach(size_t least, Operation operation, size_t bytes) {
  return bytes >= least || operation == Operation::alltoallv;
}

// Nothing is pinned until a transport asks. Below this size, copying costs less than pinning.
constexpr size_t kWorthPinning = size_t{256} * 1024;
constexpr size_t kWidestElement = type_info(CONVOKE_COMPLEX128).size;

void register_for_call(Task& task, std::span<std::byte> bytes) {
  if (bytes.size() < kWorthPinning || find_region(bytes.data(), bytes.size())) return;
  task.registrations.emplace_back(std::make_shared<Region>(bytes));
}

// The gaps between uneven blocks do not belong to the call, and may be unmapped while it runs.
[[gnu::noinline]] void register_blocks(Task& task, const CallBuffer& blocks) {
  const std::span<std::byte> extent = blocks.extent();
  if (extent.size() < kWorthPinning || (task.gpu && task.gpu->has_on_gpu(extent.data()))) return;
  if (blocks.uneven.empty()) return register_for_call(task, extent);
  for (const std::span<std::byte> run : blocks.runs()) register_for_call(task, run);
}

}  // namespace

std::shared_ptr<Request> Communicator::collective(const CollectiveArguments& arguments,
                                                  const CallOptions& options) {
  const auto prepare_to_repeat = [&](CollectiveTask& task) {
    task.timeout = timeout_of(options);
    prepare(task, arguments, options);
  };
  if (is_repeatable(arguments, options) &&
      recent_calls_.try_run(*collectives_, arguments, prepare_to_repeat)) {
    return nullptr;
  }
  return submit_collective(arguments, options);
}

// Whether the call's prepared task can be reused when the same arguments come again. Equal
// arguments are not always enough: an array of counts may change, an operator may be destroyed, and
// memory may change its kind or its registration.
bool Communicator::is_repeatable(const CollectiveArguments& arguments,
                                 const CallOptions& options) const {
  if (options.timeout || options.asynchronous || options.exact || options.algorithm != nullptr) {
    return false;
  }
  const bool has_counts = arguments.send.counts != nullptr || arguments.recv.counts != nullptr;
  const bool may_pin =
      family_->offers_rdma && arguments.count >= kWorthPinning / kWidestElement / size();
  return !has_counts && arguments.op <= CONVOKE_BXOR && !may_pin && !may_have_gpu_memory();
}

[[gnu::flatten, gnu::noinline]] std::shared_ptr<Request> Communicator::submit_collective(
    const CollectiveArguments& arguments, const CallOptions& options) {
  return submit<CollectiveTask>(*collectives_, options, [&](CollectiveTask& task) {
    prepare(task, arguments, options);
    return task.binding.longest();
  });
}

void Communicator::prepare(CollectiveTask& task, const CollectiveArguments& arguments,
                           const CallOptions& options) {
  Call& call = task.call;
  bind_collective(arguments, rank_, size(), call, task.binding);
  task.rank = rank_;
  if (reduces(call.operation)) {
    const int contributions = call.operation == Operation::scan ? rank_ + 1 : size();
    call.op = operators_.resolve(arguments.op, arguments.dtype, contributions, task.reduction);
    if (options.exact || family_->settings.exact) call.flags = Call::kExact;
  }
  const size_t bytes = call.count * type_info(call.dtype).size;
  task.algorithm = &choose_algorithm(call, bytes, options);
  if (holds_votes_) {
    task.may_be_long = !layout_.is_one_host() && may_reach(kWorthAWindow, call.operation, bytes);
    task.votes_on_tiles =
        layout_.all_may_have_gpus && may_reach(kWorthWideTiles, call.operation, bytes);
  }
  if (may_have_gpu_memory() || options.stream) prepare_for_gpu(task, options);
  if (family_->offers_rdma && task.kernels == nullptr) {
    register_blocks(task, task.binding.input);
    register_blocks(task, task.binding.output);
  }
}

const Algorithm& Communicator::choose_algorithm(const Call& call, size_t bytes,
                                                const CallOptions& options) const {
  const bool in_rank_order = call.flags == Call::kExact || call.op == Call::kOrderedCallback;
  if (options.algorithm != nullptr) {
    return named_algorithm(options.algorithm, call.operation, in_rank_order);
  }
  return decisions_.choose(call.operation, bytes, in_rank_order);
}

std::shared_ptr<Request> Communicator::message(const MessageArguments& arguments,
                                               const CallOptions& options) {
  const bool sends = arguments.operation == Operation::send;
  const TypeInfo& type = checked_type(arguments.dtype);
  if (sends || arguments.peer != CONVOKE_ANY_SOURCE) {
    check_rank(sends ? "destination" : "source", arguments.peer, size());
  }
  if (arguments.tag < 0 && (sends || arguments.tag != CONVOKE_ANY_TAG)) {
    refuse("tag {} is negative", arguments.tag);
  }
  const auto bytes =
      checked_span(name_of(arguments.operation), arguments.data, 0, arguments.count, type);

  return submit<MessageTask>(*messages_, options, [&](MessageTask& task) {
    task.call = {.count = arguments.count,
                 .root = arguments.tag,
                 .operation = arguments.operation,
                 .dtype = static_cast<uint8_t>(arguments.dtype)};
    task.peer = arguments.peer;
    task.data = bytes.data();
    task.bytes = bytes.size();
    task.envelope = arguments.envelope;
    if (may_have_gpu_memory() || options.stream) prepare_for_gpu(task, options);
    if (family_->offers_rdma && !task.is_on_gpu()) register_for_call(task, bytes);
    return bytes.size();
  });
}

}  // namespace convoke
