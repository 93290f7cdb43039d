#include "os/descriptor_limit.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <memory>
#include <vector>

#include "base/error.hpp"
#include "os/descriptor.hpp"

namespace convoke::os {
namespace {

std::atomic<std::vector<Descriptor>*> reserve = nullptr;

rlimit current_limit() {
  rlimit limit = {};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit;
}

bool is_in_lowest_half(int fd, rlim_t limit) {
  return static_cast<rlim_t>(fd) < std::min<rlim_t>(limit, FD_SETSIZE) / 2;
}

// It goes no higher than it must, since child processes inherit the limit, and some close every
// number below it.
void make_room_above(int fd) {
  rlimit limit = current_limit();
  const rlim_t wanted = std::min(std::bit_ceil<rlim_t>(fd + FD_SETSIZE / 2), limit.rlim_max);
  if (limit.rlim_cur >= wanted) return;
  limit.rlim_cur = wanted;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

int renumber_descriptor(int fd) {
  if (fd < 0) return fd;
  // The program may have closed a standard stream since its number was reserved.
  if (fd <= STDERR_FILENO) {
    const int moved = ::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(fd);
    return renumber_descriptor(moved);
  }
  if (is_in_lowest_half(fd, current_limit().rlim_cur)) return fd;
  make_room_above(std::max(fd, FD_SETSIZE));
  const int moved = fd < FD_SETSIZE ? ::fcntl(fd, F_DUPFD_CLOEXEC, FD_SETSIZE) : -1;
  if (moved < 0) return fd;  // it is high already, or the hard limit leaves only low numbers
  ::close(fd);
  make_room_above(moved);
  return moved;
}

void hold_descriptor_reserve() {
  const size_t count = std::clamp<rlim_t>(current_limit().rlim_max / 8, 1, 64);
  auto held = std::make_unique<std::vector<Descriptor>>();
  while (held->size() < count) {
    const Descriptor& added = held->emplace_back(::open("/dev/null", O_PATH | O_CLOEXEC));
    if (!added) fail_with_errno("keep room for connections");
  }
  if (!is_spare_descriptor(held->back().get())) delete reserve.exchange(held.release());
}

void free_descriptor_reserve() { delete reserve.exchange(nullptr); }

// Numbers are taken in order, so this leaves about half of them for what is needed.
bool is_spare_descriptor(int fd) {
  const rlim_t most = current_limit().rlim_max;
  return fd < FD_SETSIZE ? is_in_lowest_half(fd, most) : static_cast<rlim_t>(fd) < most / 2;
}

}  // namespace convoke::os
