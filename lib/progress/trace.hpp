// CONVOKE_TRACE: every call as an event in Chrome's JSON trace format, which Perfetto opens. Ranks
// add to one file under a lock, and it is whole JSON after each addition.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "base/call.hpp"
#include "base/error.hpp"
#include "base/time.hpp"
#include "os/descriptor.hpp"

namespace convoke {

class Trace {
 public:
  // Rank 0 empties the file, so call this before the ranks meet.
  static std::shared_ptr<Trace> open(const std::string& path, int rank);

  Trace(std::string path, int rank);
  ~Trace() { flush(); }

  // Once the ranks have met: this process's later meetings add to the file, and do not empty it.
  void keep();

  // `error` is null if the call succeeded.
  void record(const Call& call, uint64_t group, Time start, Time end, const Error* error);
  void flush();

 private:
  void write_events();

  const std::string path_;
  const int track_;
  const uint32_t fork_generation_ = os::fork_generation();
  const Duration wall_clock_offset_;  // lines up the ranks of different hosts
  const os::Descriptor file_;

  std::mutex mutex_;
  bool has_warned_ = false;
  std::string events_;  // each starts with a comma
  uint64_t messages_ = 0;
};

}  // namespace convoke
