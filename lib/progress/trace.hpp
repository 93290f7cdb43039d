// CONVOKE_TRACE: every call as an event in Chrome's JSON trace format, which Perfetto opens. Ranks
// add to one file under a lock, and it is whole JSON after each addition.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>

#include "base/call.hpp"
#include "base/error.hpp"
#include "base/time.hpp"
#include "os/descriptor.hpp"

namespace convoke {

struct TracedCall {
  Call call;
  uint64_t group = 0;
  std::string_view algorithm;  // empty for a send or a receive
};

class Trace {
 public:
  // Rank 0 empties the file, so call this before the ranks meet.
  static std::shared_ptr<Trace> open(const std::string& path, int rank);

  Trace(std::string path, int rank);
  ~Trace();

  // Call it once start-up has succeeded. Events are then written every second, and communicators
  // that this process creates later append to the file instead of emptying it.
  void keep();

  // The call has just ended. `waits` are by the rank that it needed. `error` is null if it
  // succeeded.
  void record(const TracedCall& traced, Time start, const std::map<int, Duration>& waits,
              const Error* error);

  // The call still waits, and may never end.
  void record_stall(const TracedCall& traced, std::span<const int> ranks, Duration waited);

  void flush();

 private:
  std::string place(std::string_view name, uint64_t group) const;
  std::string timestamp(Time time) const;
  void add(const std::string& events, bool is_urgent);
  void keep_flushing();
  void write(std::string events);

  const std::string path_;
  const int track_;
  const uint32_t fork_generation_ = os::fork_generation();
  const Duration wall_clock_offset_;  // lines up the ranks of different hosts
  const os::Descriptor file_;

  std::atomic<uint64_t> messages_ = 0;

  std::mutex
      file_mutex_;  // taken before the other, which is never held while the disk is waited for
  bool has_warned_ = false;

  std::mutex mutex_;
  std::string events_;  // each starts with a comma
  bool is_closing_ = false;
  std::condition_variable closing_;

  std::thread flusher_;  // not the control thread, whose heartbeats must not wait for a file system
};

}  // namespace convoke
