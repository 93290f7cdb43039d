#pragma once

#include <csignal>
#include <functional>
#include <thread>

namespace convoke::os {

// Blocking a fault would kill the process without running its crash handler.
sigset_t all_signals_but_faults();

// Starts a named thread (15 characters at most) that blocks those signals, so that the host
// program's handlers run only on its own threads.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace convoke::os
