#include "os/doorbell.hpp"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/error.hpp"

namespace convoke::os {

Doorbell::Doorbell() : event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_) fail_with_errno("create an eventfd");
}

void Doorbell::ring() const { ::eventfd_write(event_.get(), 1); }

void Doorbell::reset() const {
  eventfd_t rings = 0;
  ::eventfd_read(event_.get(), &rings);
}

bool wait_for_any(std::span<pollfd> handles, Duration longest) {
  const auto nanoseconds = std::chrono::nanoseconds(std::max(longest, Duration::zero())).count();
  const timespec timeout{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  return ::ppoll(handles.data(), handles.size(), &timeout, nullptr) != 0;
}

}  // namespace convoke::os
