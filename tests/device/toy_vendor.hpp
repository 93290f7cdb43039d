// A second vendor, which proves that Device and Vendor are all that the library needs of one. Its
// one device has memory that faults when the host touches it, and the CPU's kernels.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "memory/device.hpp"

namespace convoke::toy {

// Makes the toy the vendor in use, and gives its device.
Device& install();

// Where the host can reach device memory. Other addresses stay as they are.
std::byte* host_view(const void* address);

// How much memory the library holds.
size_t bytes_allocated();

class Event;

// It holds only events, and moves only when the test says so.
class Stream {
 public:
  void add(std::shared_ptr<Event> event);

  // Goes as far as it can. True if that is to the end.
  bool advance();

 private:
  std::mutex mutex_;
  std::deque<std::shared_ptr<Event>> events_;
};

}  // namespace convoke::toy
