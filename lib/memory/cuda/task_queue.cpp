#include "memory/cuda/task_queue.hpp"

#include <algorithm>

#include "memory/polling.hpp"

namespace convoke::cuda {
namespace {

using namespace std::chrono_literals;

// Large enough to hide a launch, and small enough that a staging ring holds several.
constexpr size_t kLargestJoinedCopy = size_t{1} << 20;

constexpr Duration kTimeBetweenFaultChecks = 1s;
constexpr uint32_t kPollsBetweenFaultChecks = 4096;

// In the whole process, since the driver's locks are the process's.
std::atomic<int> held_streams = 0;

uint64_t load(const uint64_t& word) { return __atomic_load_n(&word, __ATOMIC_SEQ_CST); }
void store(uint64_t& word, uint64_t value) { __atomic_store_n(&word, value, __ATOMIC_RELEASE); }

bool join(DeviceTask& last, const DeviceTask& next) {
  const size_t bytes = last.bytes + next.bytes;
  const auto [low, high] = std::minmax({address_of(last.out), address_of(last.sources[0])});
  if (!last.is_copy() || !next.is_copy() || bytes > kLargestJoinedCopy || high - low < bytes ||
      next.out != last.out + last.bytes || next.sources[0] != last.sources[0] + last.bytes) {
    return false;
  }
  last = DeviceTask::copy(last.out, last.sources[0], bytes);
  return true;
}

}  // namespace

bool Server::has_begun() const { return load(mailbox->finished[0]) != 0; }

bool Server::is_idle() const {
  return load(mailbox->finished[0]) >= load(mailbox->command) / Mailbox::kOrder;
}

void Server::add_ending(uint64_t bit) const {
  __atomic_fetch_or(&mailbox->command, bit, __ATOMIC_SEQ_CST);
}

bool Server::all_blocks_have_reached(uint64_t order) const {
  return std::all_of(mailbox->finished, mailbox->finished + mailbox->blocks,
                     [order](const uint64_t& finished) { return load(finished) >= order; });
}

TaskQueue::TaskQueue(Context context, const Kernels& kernels, DriverThread& driver_thread)
    : context_(context), kernels_(kernels), driver_thread_(driver_thread) {
  // Launching each kernel once leaves the driver nothing to set up when a stream is held.
  const InContext scope(context_);
  last_launch_finished_ = new (allocate_pinned(sizeof(uint64_t))) uint64_t(0);
  kernels_.perform(DeviceTask::copy(nullptr, nullptr, 0), last_launch_finished_, 0);
  const std::span<std::byte> nothing;
  launch(*add_server({.outputs = {&nothing, 1}}), kernels_.stream());
}

ServerPtr TaskQueue::add_server(const StreamEvent::Options& options) {
  if (mailboxes_.is_empty() || outputs_.is_empty() || relays_.is_empty()) {
    const std::lock_guard lock(mutex_);
    recycle_servers();
  }
  auto server = std::make_shared<Server>();
  const Output* last = nullptr;
  for (const std::span output : options.outputs) {
    Output* added = server->outputs.emplace_back(outputs_.take()).get();
    last = new (added) Output{output.data(), output.size(), last};
  }
  server->relay = relays_.take();
  server->mailbox = mailboxes_.take();
  *server->mailbox = {.command = Mailbox::kOrder | (options.holds ? 0 : Mailbox::kReleased),
                      .outputs = last,
                      .blocks = options.holds ? kernels_.serving_blocks() : 1};
  const std::lock_guard lock(mutex_);
  if (!options.holds) return leaving_.emplace_back(server);
  server->place = holding_.insert(holding_.end(), server);
  server->holds = true;
  ++held_streams;
  return server;
}

// A launch may wait for room in a held stream, so it is made without the lock.
void TaskQueue::launch(const Server& server, Stream stream) {
  kernels_.serve(stream, server.mailbox.get(), server.relay.get());
}

void TaskQueue::cancel(const ServerPtr& server) {
  release(server);
  for (uint64_t& finished : server->mailbox->finished) store(finished, Mailbox::kGone);
}

void TaskQueue::release(const ServerPtr& server, const Server* followed) {
  const std::lock_guard lock(mutex_);
  if (server->holds && followed != nullptr) {
    server->followed = followed->mailbox;
    server->mailbox->followed = followed->mailbox.get();
    server->add_ending(Mailbox::kFollows);
  }
  end_hold(server);
}

void TaskQueue::end_hold(const ServerPtr& server) {
  if (!server->holds) return;
  leaving_.push_back(server);
  server->holds = false;
  server->add_ending(Mailbox::kReleased);
  holding_.erase(server->place);
  --held_streams;
}

void TaskQueue::recycle_servers() {
  std::erase_if(leaving_, [](const ServerPtr& server) {
    return server->all_blocks_have_reached(Mailbox::kGone);
  });
}

Ticket TaskQueue::submit(const DeviceTask& task, const void* owner) {
  const std::lock_guard lock(mutex_);
  if (pending_.empty() || pending_.back().owner != owner || !join(pending_.back().task, task)) {
    pending_.push_back({task, owner});
  }
  return started_ + pending_.size();
}

bool TaskQueue::done(Ticket ticket) {
  if (ticket <= finished_) return true;
  const std::lock_guard lock(mutex_);
  collect();
  while (!pending_.empty() && start_next(ticket)) {
    pending_.pop_front();
    ++started_;
  }
  if (helper_ && pending_.empty()) end_hold(std::exchange(helper_, nullptr));
  if (++polls_ % kPollsBetweenFaultChecks == 0) check_for_faults();
  return ticket <= finished_;
}

void TaskQueue::collect() {
  if (!busy_server_) {
    finished_ = std::max(finished_.load(), load(*last_launch_finished_));
  } else if (busy_server_->is_idle()) {
    busy_server_ = nullptr;
    finished_ = started_;
  }
}

// False if the first pending task must wait.
bool TaskQueue::start_next(Ticket wanted) {
  const bool idle = finished_ == started_;
  const DeviceTask& task = pending_.front().task;
  if (task.bytes == 0) {
    if (idle) ++finished_;
    return idle;
  }
  // The last copy waits for others to join it, until it is wanted and the GPU has nothing else.
  const bool may_grow = pending_.size() == 1 && task.is_copy() && task.bytes < kLargestJoinedCopy;
  if (may_grow && (!idle || wanted <= started_)) return false;
  if (held_streams == 0) {
    if (busy_server_) return false;
    const InContext scope(context_);
    kernels_.perform(task, last_launch_finished_, started_ + 1);
    return true;
  }
  if (!idle) return false;
  const auto running = std::ranges::find_if(
      holding_, [](const ServerPtr& server) { return server->all_blocks_have_reached(1); });
  running != holding_.end() ? post_to(*running) : call_helper();
  return running != holding_.end();
}

void TaskQueue::post_to(const ServerPtr& server) {
  server->mailbox->task = pending_.front().task;
  __atomic_fetch_add(&server->mailbox->command, Mailbox::kOrder, __ATOMIC_RELEASE);
  busy_server_ = server;
}

// If its launch blocks, a held stream is the cause, and that stream's server will do the task.
void TaskQueue::call_helper() {
  if (helper_launch_.valid()) {
    if (helper_launch_.wait_for(0s) != std::future_status::ready) return;
    helper_launch_.get();
  }
  if (helper_) return;
  helper_launch_ = driver_thread_.run([this] {
    const ServerPtr server = add_server({.holds = true});
    std::unique_lock lock(mutex_);
    pending_.empty() ? end_hold(server) : void(helper_ = server);
    lock.unlock();
    try {
      launch(*server, kernels_.stream());
    } catch (...) {
      cancel(server);
      throw;
    }
  });
}

// A fault in any of the context's kernels stops them all.
void TaskQueue::check_for_faults() {
  if (held_streams > 0) return;
  const InContext scope(context_);
  const Result state = driver().query_stream(kernels_.stream());
  if (state != kNotReady) check(state, "use the GPU");
}

void TaskQueue::withdraw(const void* owner) noexcept {
  std::unique_lock lock(mutex_);
  bool others_wait = false;
  for (Pending& pending : pending_) {
    if (pending.owner == owner) pending.task.bytes = 0;
    others_wait = others_wait || pending.task.bytes > 0;
  }
  const Ticket last = started_ + (others_wait ? 0 : pending_.size());
  lock.unlock();
  // A launch may be queued behind a long kernel of the program's, so only a fault ends this wait.
  try {
    std::future<Result> state;
    while (!poll_until([&] { return done(last); }, kTimeBetweenFaultChecks)) {
      if (state.valid() && state.wait_for(0s) != std::future_status::ready) continue;
      const Result result = state.valid() ? state.get() : kNotReady;
      if (result != kNotReady) check(result, "use the GPU");
      state = driver_thread_.run([this] { return driver().query_stream(kernels_.stream()); });
    }
  } catch (...) {
    return;  // a GPU that has faulted touches nothing
  }
}

}  // namespace convoke::cuda
