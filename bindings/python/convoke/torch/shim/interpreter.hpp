// What the backend needs of Python: its signal handlers, and a safe way through its exit.
#pragma once

#include <c10/util/FunctionRef.h>

#include <chrono>
#include <optional>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace convoke::pytorch {

using Milliseconds = std::chrono::milliseconds;

// The store's `check` is a Python method that runs the signal handlers. PyTorch's own bindings
// carry its exception, such as KeyboardInterrupt, through C++ and back to the caller.
void handle_signals_through(c10::intrusive_ptr<c10d::Store> store);

// Calls `attempt` with short times to wait until it gives true, or gives false at the limit.
// Between attempts it throws what a signal handler raises.
bool wait_interruptibly(c10::function_ref<bool(Milliseconds)> attempt,
                        std::optional<Milliseconds> limit = std::nullopt);

// Python has run its atexit functions, and only the main thread may take the GIL any more.
bool python_is_exiting();

// Keeps the process from aborting if another thread asks for the GIL all the same.
void park_threads_at_exit();

}  // namespace convoke::pytorch
