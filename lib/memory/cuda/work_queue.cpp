#include "memory/cuda/work_queue.hpp"

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "base/time.hpp"

namespace convoke::cuda {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMailboxesAtATime = 256;

// Large enough to hide a launch, and small enough that a staging ring holds several.
constexpr size_t kLargestJoinedCopy = size_t{1} << 20;

constexpr Duration kLongestWait = 60s;
constexpr Duration kTimeBetweenFaultChecks = 1s;
constexpr uint32_t kPollsBetweenFaultChecks = 4096;

std::atomic<int> held_streams = 0;

uint64_t load(const uint64_t& word) { return __atomic_load_n(&word, __ATOMIC_ACQUIRE); }
void store(uint64_t& word, uint64_t value) { __atomic_store_n(&word, value, __ATOMIC_RELEASE); }

bool is_copy(const Work& work) {
  return work.source_count == 1 && work.op == CONVOKE_BOR && work.dtype != CONVOKE_BOOL;
}

bool join(Work& last, const Work& next) {
  const size_t bytes = last.bytes + next.bytes;
  const auto [low, high] = std::minmax({address_of(last.out), address_of(last.sources[0])});
  if (!is_copy(last) || !is_copy(next) || bytes > kLargestJoinedCopy || high - low < bytes ||
      next.out != last.out + last.bytes || next.sources[0] != last.sources[0] + last.bytes) {
    return false;
  }
  last = copying(last.out, last.sources[0], bytes);
  return true;
}

bool wait_until(auto condition, Duration longest) {
  const Time start = Clock::now();
  while (!condition()) {
    const Duration waited = Clock::now() - start;
    if (waited > longest) return false;
    waited < 1ms ? std::this_thread::yield() : std::this_thread::sleep_for(50us);
  }
  return true;
}

}  // namespace

bool Server::has_finished(uint64_t order) const {
  return std::all_of(mailbox->finished, mailbox->finished + blocks,
                     [order](const uint64_t& finished) { return load(finished) >= order; });
}

StreamMarker::~StreamMarker() {
  const std::lock_guard lock(queue_.mutex_);
  queue_.release(server_);
}

bool StreamMarker::reached() const { return load(server_->mailbox->finished[0]) != 0; }

WorkQueue::WorkQueue(Context context, const Kernels& kernels, Errands& errands)
    : context_(context), kernels_(kernels), errands_(errands) {
  // Launching each kernel once leaves the driver nothing to set up when a stream is held.
  const InContext scope(context_);
  last_launch_finished_ = new (allocate_pinned(sizeof(uint64_t))) uint64_t(0);
  kernels_.perform(kernels_.stream(), copying(nullptr, nullptr, 0), last_launch_finished_, 0);
  mark(kernels_.stream());
}

bool WorkQueue::any_stream_is_held() { return held_streams > 0; }

std::shared_ptr<StreamMarker> WorkQueue::mark(Stream stream) {
  return std::make_shared<StreamMarker>(*this, launch_server(stream, false));
}

std::shared_ptr<StreamMarker> WorkQueue::hold(Stream stream) {
  return std::make_shared<StreamMarker>(*this, launch_server(stream, true));
}

// A launch may wait for room in a held stream, so it is made without the lock.
Servers::iterator WorkQueue::launch_server(Stream stream, bool holds) {
  const auto server = add_server(holds);
  try {
    kernels_.serve(stream, server->mailbox, server->blocks);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    release(server);
    std::fill_n(server->mailbox->finished, server->blocks, Mailbox::kGone);
    throw;
  }
  return server;
}

Servers::iterator WorkQueue::add_server(bool holds) {
  std::unique_lock lock(mutex_);
  if (free_mailboxes_.empty()) recycle_mailboxes();
  if (free_mailboxes_.empty()) {
    lock.unlock();
    auto* more = reinterpret_cast<Mailbox*>(allocate_pinned(kMailboxesAtATime * sizeof(Mailbox)));
    lock.lock();
    for (size_t i = 0; i < kMailboxesAtATime; ++i) free_mailboxes_.push_back(more + i);
  }
  Mailbox* mailbox = free_mailboxes_.back();
  free_mailboxes_.pop_back();
  *mailbox = {.posted = 1, .released = holds ? 0U : 1U};
  if (!holds) return marking_.insert(marking_.end(), {mailbox, 1});
  ++held_streams;
  return holding_.insert(holding_.end(), {mailbox, kernels_.serving_blocks()});
}

void WorkQueue::release(Servers::iterator server) {
  const bool holds = server->mailbox->released == 0;
  if (holds) {
    store(server->mailbox->released, 1);
    --held_streams;
  }
  leaving_.splice(leaving_.end(), holds ? holding_ : marking_, server);
}

void WorkQueue::recycle_mailboxes() {
  leaving_.remove_if([this](const Server& server) {
    const bool gone = &server != busy_server_ && server.has_finished(Mailbox::kGone);
    if (gone) free_mailboxes_.push_back(server.mailbox);
    return gone;
  });
}

Ticket WorkQueue::submit(const Work& work, const void* owner) {
  const std::lock_guard lock(mutex_);
  if (pending_.empty() || pending_.back().owner != owner || !join(pending_.back().work, work)) {
    pending_.push_back({work, owner});
  }
  return started_ + pending_.size();
}

bool WorkQueue::done(Ticket ticket) {
  if (ticket <= finished_) return true;
  const std::lock_guard lock(mutex_);
  collect();
  while (!pending_.empty() && start_next(ticket)) {
    pending_.pop_front();
    ++started_;
  }
  if (helper_ && pending_.empty()) release(*std::exchange(helper_, std::nullopt));
  if (++polls_ % kPollsBetweenFaultChecks == 0) check_for_faults();
  return ticket <= finished_;
}

void WorkQueue::collect() {
  if (busy_server_ == nullptr) {
    finished_ = std::max(finished_.load(), load(*last_launch_finished_));
  } else if (busy_server_->has_finished(busy_server_->mailbox->posted)) {
    busy_server_ = nullptr;
    finished_ = started_;
  }
}

// False if the first pending work must wait.
bool WorkQueue::start_next(Ticket wanted) {
  const bool idle = finished_ == started_;
  const Work& work = pending_.front().work;
  if (work.bytes == 0) {
    if (idle) ++finished_;
    return idle;
  }
  // The last copy waits for others to join it, until it is wanted and the GPU has nothing else.
  const bool may_grow = pending_.size() == 1 && is_copy(work) && work.bytes < kLargestJoinedCopy;
  if (may_grow && (!idle || wanted <= started_)) return false;
  if (!any_stream_is_held()) {
    if (busy_server_ != nullptr) return false;
    const InContext scope(context_);
    kernels_.perform(kernels_.stream(), work, last_launch_finished_, started_ + 1);
    return true;
  }
  if (!idle) return false;
  const auto running = std::find_if(holding_.begin(), holding_.end(),
                                    [](const Server& server) { return server.has_finished(1); });
  running != holding_.end() ? post_to(*running) : call_helper();
  return running != holding_.end();
}

void WorkQueue::post_to(Server& server) {
  server.mailbox->work = pending_.front().work;
  store(server.mailbox->posted, server.mailbox->posted + 1);
  busy_server_ = &server;
}

// If its launch blocks, a held stream is the cause, and that stream's server will do the work.
// After the launch the errand must not call the driver until the helper can be released.
void WorkQueue::call_helper() {
  if (helper_launch_.valid()) {
    if (helper_launch_.wait_for(0s) != std::future_status::ready) return;
    helper_launch_.get();
  }
  if (helper_) return;
  helper_launch_ = errands_.run([this] {
    const auto server = launch_server(kernels_.stream(), true);
    const std::lock_guard lock(mutex_);
    pending_.empty() ? release(server) : void(helper_ = server);
  });
}

// A fault in any of the context's kernels stops them all.
void WorkQueue::check_for_faults() {
  if (any_stream_is_held()) return;
  const InContext scope(context_);
  const Result state = driver().query_stream(kernels_.stream());
  if (state != kNotReady) check(state, "use the GPU");
}

void WorkQueue::wait(Ticket ticket) {
  if (!wait_until([&] { return done(ticket); }, kLongestWait)) {
    fail(CONVOKE_ERROR_SYSTEM, "the GPU has not made a copy in {}",
         convoke::describe(kLongestWait));
  }
}

void WorkQueue::withdraw(const void* owner) noexcept {
  std::unique_lock lock(mutex_);
  bool others_wait = false;
  for (Pending& pending : pending_) {
    if (pending.owner == owner) pending.work.bytes = 0;
    others_wait = others_wait || pending.work.bytes > 0;
  }
  const Ticket last = started_ + (others_wait ? 0 : pending_.size());
  lock.unlock();
  // A launch may be queued behind a long kernel of the program's, so only a fault ends this wait.
  try {
    std::future<Result> state;
    while (!wait_until([&] { return done(last); }, kTimeBetweenFaultChecks)) {
      if (state.valid() && state.wait_for(0s) != std::future_status::ready) continue;
      const Result result = state.valid() ? state.get() : kNotReady;
      if (result != kNotReady) check(result, "use the GPU");
      state = errands_.run([this] { return driver().query_stream(kernels_.stream()); });
    }
  } catch (...) {
    return;  // a GPU that has faulted touches nothing
  }
}

}  // namespace convoke::cuda
