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

// A replacement has the rank of an earlier process, but needs a track of its own. The rank is in
// the low bits, so that the ranks of one meeting never share one.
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

void Trace::keep() { OpenTraces::instance().keep(path_); }

void Trace::record(const Call& call, uint64_t group, Time start, Time end, const Error* error) {
  constexpr size_t kFlushBytes = 1 << 20;
  // Calls may overlap without nesting, which only the format's asynchronous events can show. A
  // communicator's collectives never do, so they are plain slices on one thread.
  const std::string common = text(R"("name":"{}","cat":"convoke","pid":{},"tid":{})",
                                  name_of(call.operation), track_, group % 1'000'000 + 1);
  const std::string arguments = text(R"("args":{{"call":"{}","result":"{}"}})", describe(call),
                                     error != nullptr ? json_safe(error->message) : "ok");
  const std::string began = microseconds(start.time_since_epoch() + wall_clock_offset_);

  const std::lock_guard lock(mutex_);
  if (call.sequence != 0) {
    events_ += text(",\n{{\"ph\":\"X\",{},\"ts\":{},\"dur\":{},{}}}", common, began,
                    microseconds(end - start), arguments);
  } else {
    const std::string id = text(R"("id2":{{"local":"{:#x}"}})", ++messages_);
    events_ += text(",\n{{\"ph\":\"b\",{},{},\"ts\":{},{}}}", common, id, began, arguments);
    events_ += text(",\n{{\"ph\":\"e\",{},{},\"ts\":{}}}", common, id,
                    microseconds(end.time_since_epoch() + wall_clock_offset_));
  }
  if (events_.size() >= kFlushBytes || error != nullptr) write_events();
}

void Trace::flush() {
  if (os::fork_generation() != fork_generation_) return;
  const std::lock_guard lock(mutex_);
  write_events();
}

// Writes over the closing bracket that the last writer left.
void Trace::write_events() {
  constexpr std::string_view kEnd = "]\n";
  if (events_.empty()) return;
  while (::flock(file_.get(), LOCK_EX) != 0 && errno == EINTR) continue;
  const off_t size = ::lseek(file_.get(), 0, SEEK_END);
  const off_t offset = std::max<off_t>(size - static_cast<off_t>(kEnd.size()), 0);
  if (offset == 0) events_.front() = '[';
  events_ += kEnd;
  const WriteSignalsDiscarded guard;
  if (::pwrite(file_.get(), events_.data(), events_.size(), offset) != std::ssize(events_)) {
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
  events_.clear();
}

}  // namespace convoke
