#include "os/change_watch.hpp"

#include <sys/epoll.h>

#include <cerrno>

#include "base/error.hpp"

namespace convoke::os {

ChangeWatch::ChangeWatch() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) fail_with_errno("create an epoll descriptor");
}

void ChangeWatch::add(int descriptor) {
  epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0 && errno != EEXIST) {
    fail_with_errno("watch a descriptor");
  }
}

void ChangeWatch::remove(int descriptor) {
  ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

pollfd ChangeWatch::arm() {
  constexpr int kBatch = 32;
  epoll_event events[kBatch];
  while (::epoll_wait(epoll_.get(), events, kBatch, 0) == kBatch) continue;
  return {epoll_.get(), POLLIN, 0};
}

}  // namespace convoke::os
