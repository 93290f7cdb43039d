// The process's log: stderr, or the caller's callback.
#pragma once

#include <string>

#include "base/text.hpp"
#include "convoke.h"

namespace convoke {

bool log_enabled(convoke_log_level level);
void write_log(convoke_log_level level, std::string line);

template <class... Args>
void log(convoke_log_level level, fmt::format_string<const Args&...> pattern,
         const Args&... arguments) {
  if (log_enabled(level)) write_log(level, text<Args...>(pattern, arguments...));
}

// The level that applies while there is no callback.
void set_stderr_log_level(convoke_log_level level);
void set_log_callback(convoke_log_fn callback, void* context, convoke_log_level level);

// Makes this thread's lines go out through another thread. The control thread calls it: a callback
// or a full pipe must not hold up heartbeats.
void never_block_this_thread_on_the_log();

}  // namespace convoke
