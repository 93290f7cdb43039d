// Threads that conclude operations for which nobody is waiting.
//
// The library's own threads cannot do it: a future's callback may take the GIL, start a collective
// and wait for it. For the same reason no job ever queues behind a running one.
#pragma once

#include <functional>

namespace convoke::pytorch {

void run_later(std::function<void()> job);

// Waits, for a few seconds at most, until no job is running.
void finish_jobs();

}  // namespace convoke::pytorch
