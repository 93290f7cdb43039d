// Threads that conclude operations for which nobody is waiting.
//
// The library's own threads cannot do it: a future's callback may take the GIL, start a collective
// and wait for it. For the same reason the pool grows whenever queued jobs are stuck behind running
// ones.
#pragma once

#include <functional>

#include "interpreter.hpp"

namespace convoke::pytorch {

void run_later(std::function<void()> job);

bool jobs_end_within(Milliseconds limit);

}  // namespace convoke::pytorch
