#include "progress/trace.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <set>
#include <vector>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/write_signals.hpp"
#include "os/thread.hpp"

namespace convoke {
namespace {

// Ranks that exit without destroying their communicators still get their events written.
class OpenTraces {
 public:
  static OpenTraces& instance() {
    static OpenTraces& traces = *new OpenTraces;
    return traces;
  }

  void add(const std::shared_ptr<Trace>& trace) {
    const std::lock_guard lock(mutex_);
    std::erase_if(traces_, [](const auto& known) { return known.expired(); });
    traces_.push_back(trace);
  }

  void keep(const std::string& path) {
    const std::lock_guard lock(mutex_);
    kept_.insert(path);
  }

  bool is_kept(const std::string& path) {
    const std::lock_guard lock(mutex_);
    return kept_.contains(path);
  }

 private:
  OpenTraces() {
    std::atexit([] { instance().flush(); });
  }

  void flush() {
    const std::unique_lock lock(mutex_, std::try_to_lock);  // a forked child may find it held
    if (!lock) return;
    for (const auto& known : traces_) {
      if (const auto trace = known.lock()) trace->flush();
    }
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<Trace>> traces_;
  std::set<std::string> kept_;
};

os::Descriptor open_file(const std::string& path, int rank) {
  const bool empty = rank == 0 && !OpenTraces::instance().is_kept(path);
  os::Descriptor file(
      ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (empty ? O_TRUNC : 0), 0666));
  if (!file) refuse("CONVOKE_TRACE: cannot write to '{}': {}", path, std::strerror(errno));
  return file;
}

std::string microseconds(Duration span) {
  const auto nanoseconds = std::chrono::nanoseconds(span).count();
  return text("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

// Messages hold host names, which may hold anything.
std::string json_safe(std::string words) {
  const auto unsafe = [](unsigned char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; };
  std::replace_if(words.begin(), words.end(), unsafe, '?');
  return words;
}

std::string describe(const TracedCall& traced) {
  const std::string call = text(R"("call":"{}")", describe(traced.call));
  return traced.algorithm.empty() ? call : text(R"({},"algorithm":"{}")", call, traced.algorithm);
}

std::string describe_wait(std::span<const int> ranks, Duration waited) {
  constexpr size_t kMostRanks = 16;
  std::string list;
  for (const int rank : ranks.first(std::min(ranks.size(), kMostRanks))) {
    list += text("{}{}", list.empty() ? "" : ",", rank);
  }
  return text(R"(,"waited_for":[{}],"waited_us":{})", list, microseconds(waited));
}

// A process that replaces a failed one has the same rank, but needs a track of its own. The rank is
// in the low bits, so that ranks which start together never share a track.
int track_of(int rank) {
  const uint64_t birth = mix(::getpid(), Clock::now().time_since_epoch().count());
  return static_cast<int>((birth % 0x7fff + 1) << 16) + rank;
}

}  // namespace

std::shared_ptr<Trace> Trace::open(const std::string& path, int rank) {
  auto trace = std::make_shared<Trace>(path, rank);
  OpenTraces::instance().add(trace);
  return trace;
}

Trace::Trace(std::string path, int rank)
    : path_(std::move(path)),
      track_(track_of(rank)),
      wall_clock_offset_(std::chrono::system_clock::now().time_since_epoch() -
                         Clock::now().time_since_epoch()),
      file_(open_file(path_, rank)) {
  events_ = text(R"(,{{"ph":"M","name":"process_name","pid":{},"args":{{"name":"rank {}"}}}})",
                 track_, rank);
  events_ +=
      text(R"(,{{"ph":"M","name":"process_sort_index","pid":{},"args":{{"sort_index":{}}}}})",
           track_, rank);
}

Trace::~Trace() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  closing_.notify_one();
  if (flusher_.joinable()) flusher_.join();
  flush();
}

void Trace::keep() {
  OpenTraces::instance().keep(path_);
  flush();  // the track's name, so that the file is JSON from the start
  flusher_ = os::start_thread("convoke-trace", [this] { keep_flushing(); });
}

std::string Trace::place(std::string_view name, uint64_t group) const {
  return text(R"("name":"{}","cat":"convoke","pid":{},"tid":{})", name, track_,
              group % 1'000'000 + 1);
}

std::string Trace::timestamp(Time time) const {
  return microseconds(time.time_since_epoch() + wall_clock_offset_);
}

void Trace::record(const TracedCall& traced, Time start, const std::map<int, Duration>& waits,
                   const Error* error) {
  const Time end = Clock::now();
  std::string arguments = text(R"({},"result":"{}")", describe(traced),
                               error != nullptr ? json_safe(error->message) : "ok");
  if (!waits.empty()) {
    const auto longest =
        std::ranges::max_element(waits, {}, [](const auto& wait) { return wait.second; });
    arguments += describe_wait({&longest->first, 1}, longest->second);
  }

  // Calls may overlap without nesting, which only the format's asynchronous events can show. A
  // communicator's collectives never do, so they are plain slices on one thread.
  const std::string common = place(name_of(traced.call.operation), traced.group);
  if (traced.call.sequence != 0) {
    return add(text(",\n{{\"ph\":\"X\",{},\"ts\":{},\"dur\":{},\"args\":{{{}}}}}", common,
                    timestamp(start), microseconds(end - start), arguments),
               error != nullptr);
  }
  const std::string id = text(R"("id2":{{"local":"{:#x}"}})", ++messages_);
  add(text(",\n{{\"ph\":\"b\",{},{},\"ts\":{},\"args\":{{{}}}}}", common, id, timestamp(start),
           arguments) +
          text(",\n{{\"ph\":\"e\",{},{},\"ts\":{}}}", common, id, timestamp(end)),
      error != nullptr);
}

void Trace::record_stall(const TracedCall& traced, std::span<const int> ranks, Duration waited) {
  add(text(",\n{{\"ph\":\"i\",{},\"ts\":{},\"args\":{{{}{}}}}}", place("stalled", traced.group),
           timestamp(Clock::now()), describe(traced), describe_wait(ranks, waited)),
      false);
}

void Trace::add(const std::string& events, bool is_urgent) {
  constexpr size_t kFlushBytes = 1 << 20;
  std::unique_lock lock(mutex_);
  events_ += events;
  if (events_.size() < kFlushBytes && !is_urgent) return;
  lock.unlock();
  flush();
}

void Trace::keep_flushing() {
  std::unique_lock lock(mutex_);
  while (!closing_.wait_for(lock, std::chrono::seconds(1), [this] { return is_closing_; })) {
    lock.unlock();
    flush();
    lock.lock();
  }
}

void Trace::flush() {
  if (os::fork_generation() != fork_generation_) return;
  const std::lock_guard file_lock(file_mutex_);
  std::unique_lock lock(mutex_);
  std::string events = std::exchange(events_, {});
  lock.unlock();
  if (!events.empty()) write(std::move(events));
}

// Writes over the closing bracket that the last writer left.
void Trace::write(std::string events) {
  constexpr std::string_view kEnd = "]\n";
  while (::flock(file_.get(), LOCK_EX) != 0 && errno == EINTR) continue;
  const off_t size = ::lseek(file_.get(), 0, SEEK_END);
  const off_t offset = std::max<off_t>(size - static_cast<off_t>(kEnd.size()), 0);
  if (offset == 0) events.front() = '[';
  events += kEnd;
  const WriteSignalsDiscarded guard;
  if (::pwrite(file_.get(), events.data(), events.size(), offset) != std::ssize(events)) {
    // The disk is full, or `ulimit -f` is reached. What the file held stays readable.
    const bool is_whole =
        ::ftruncate(file_.get(), size) == 0 &&
        (size == 0 || ::pwrite(file_.get(), kEnd.data(), kEnd.size(), offset) > 0);
    if (!std::exchange(has_warned_, true)) {
      log(CONVOKE_LOG_WARNING, "CONVOKE_TRACE: cannot write to '{}', so {}", path_,
          is_whole ? "later events are lost" : "it is damaged");
    }
  }
  ::flock(file_.get(), LOCK_UN);
}

}  // namespace convoke
