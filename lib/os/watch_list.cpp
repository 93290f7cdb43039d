#include "os/watch_list.hpp"

#include <sys/epoll.h>

#include <cerrno>

#include "base/error.hpp"

namespace convoke::os {

WatchList::WatchList() : descriptor_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!descriptor_) fail_with_errno("create an epoll set");
}

void WatchList::add(int fd) {
  epoll_event event = {.events = EPOLLIN, .data = {.fd = fd}};
  if (::epoll_ctl(descriptor_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
    fail_with_errno("add to an epoll set");
  }
}

void WatchList::add_changes_of(int fd) {
  epoll_event event = {.events = EPOLLIN | EPOLLET, .data = {.fd = fd}};
  if (::epoll_ctl(descriptor_.get(), EPOLL_CTL_ADD, fd, &event) != 0 && errno != EEXIST) {
    fail_with_errno("add to an epoll set");
  }
}

void WatchList::remove(int fd) { ::epoll_ctl(descriptor_.get(), EPOLL_CTL_DEL, fd, nullptr); }

int WatchList::list_ready(int* ready) const {
  epoll_event events[kBatch];
  const int count = ::epoll_wait(descriptor_.get(), events, kBatch, 0);
  for (int i = 0; i < count; ++i) ready[i] = events[i].data.fd;
  return count;
}

}  // namespace convoke::os
