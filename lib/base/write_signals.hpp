#pragma once

#include <csignal>

namespace convoke {

// A write to a pipe that nobody reads, or past `ulimit -f`, raises a signal that ends the process.
// While this lives, such a write on this thread only fails, with EPIPE or EFBIG.
class WriteSignalsDiscarded {
 public:
  WriteSignalsDiscarded();
  WriteSignalsDiscarded(const WriteSignalsDiscarded&) = delete;
  WriteSignalsDiscarded& operator=(const WriteSignalsDiscarded&) = delete;
  ~WriteSignalsDiscarded();

 private:
  sigset_t blocked_;  // by this guard, and not by the program
};

}  // namespace convoke
