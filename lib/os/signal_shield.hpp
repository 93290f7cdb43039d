#pragma once

#include <array>
#include <csignal>
#include <mutex>
#include <string_view>

namespace convoke::os {

// Guards calls into a library that takes over signals. When it ends, the handlers that the library
// installed are replaced by those from before. Threads that the library starts meanwhile block
// signals, as Convoke's own do.
class SignalShield {
 public:
  // `library` is part of its file's name.
  explicit SignalShield(std::string_view library);
  ~SignalShield();

 private:
  std::string_view library_;
  std::lock_guard<std::mutex> turn_;
  sigset_t mask_;
  std::array<struct sigaction, NSIG> actions_ = {};
};

}  // namespace convoke::os
