#pragma once

#include <functional>
#include <thread>

namespace convoke::os {

// Starts a named thread (15 characters at most) that blocks every signal, so that the host
// program's handlers run only on its own threads.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace convoke::os
