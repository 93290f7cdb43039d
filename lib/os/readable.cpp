#include "os/readable.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace convoke::os {

// Linux reads the new signal mask before it checks the request, so an invalid request fails with
// EFAULT only if the address is unreadable.
bool is_readable(const void* address) {
  constexpr uintptr_t kMaskBytes = 8;
  constexpr int kNoSuchRequest = -1;
  const uintptr_t word = reinterpret_cast<uintptr_t>(address) / kMaskBytes * kMaskBytes;
  return ::syscall(SYS_rt_sigprocmask, kNoSuchRequest, word, nullptr, kMaskBytes) != 0 &&
         errno != EFAULT;
}

}  // namespace convoke::os
