#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "base/error.hpp"

namespace convoke::tool {

// A close-on-exec pipe. Unlike an os::Descriptor, a forked child keeps its ends.
class Pipe {
 public:
  Pipe() {
    if (::pipe2(ends_.data(), O_CLOEXEC) != 0) fail_with_errno("make a pipe");
  }
  Pipe(Pipe&& other) noexcept : ends_(std::exchange(other.ends_, {-1, -1})) {}
  ~Pipe() {
    close_reader();
    close_writer();
  }

  int reader() const { return ends_[0]; }
  int writer() const { return ends_[1]; }
  void close_reader() { close(ends_[0]); }
  void close_writer() { close(ends_[1]); }

 private:
  static void close(int& end) {
    if (end >= 0) ::close(std::exchange(end, -1));
  }

  std::array<int, 2> ends_{-1, -1};
};

}  // namespace convoke::tool
