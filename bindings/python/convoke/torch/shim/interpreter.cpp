#include "interpreter.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <exception>

extern "C" int Py_IsInitialized();  // of Python's stable ABI, so that its headers are not needed

namespace convoke::pytorch {
namespace {

constexpr Milliseconds kTimeBetweenSignalChecks(50);

c10d::Store* signal_handlers = nullptr;  // never released, since that would take the GIL

bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }  // glibc 2.28 has no gettid

[[noreturn]] void park() {
  for (;;) pause();
}

}  // namespace

void handle_signals_through(c10::intrusive_ptr<c10d::Store> store) {
  signal_handlers = store.release();
}

bool wait_interruptibly(c10::function_ref<bool(Milliseconds)> attempt,
                        std::optional<Milliseconds> limit) {
  for (Milliseconds left = limit.value_or(Milliseconds::max());;) {
    const Milliseconds slice = std::min(left, kTimeBetweenSignalChecks);
    const bool done = attempt(slice);
    left -= slice;
    if (python_is_exiting() && !is_main_thread()) park();
    if (done || left <= Milliseconds::zero()) return done;
    if (!python_is_exiting() && is_main_thread()) signal_handlers->check({});
  }
}

bool python_is_exiting() { return Py_IsInitialized() == 0; }

// Before 3.14, an exiting Python unwinds a thread that waits for the GIL. PyTorch waits for it in
// destructors, where unwinding calls std::terminate with no exception. Such a thread is put to
// sleep for good instead, as later versions of Python do themselves.
void park_threads_at_exit() {
  static const std::terminate_handler usual = std::set_terminate([] {
    if (!is_main_thread() && !std::current_exception()) park();
    usual();
  });
}

}  // namespace convoke::pytorch
