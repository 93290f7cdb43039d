// Asio opens three descriptors for each event loop, and offers no way to renumber them. A few
// hundred loops would take every number that the program's select() accepts, so these macros move
// them higher. Include this before Asio.
#pragma once

#ifdef ASIO_DETAIL_CONFIG_HPP
#error "Asio has been included already, so its descriptors would keep their low numbers"
#endif

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "os/descriptor_limit.hpp"

#define epoll_create1(flags) convoke::os::renumber_descriptor(epoll_create1(flags))
#define eventfd(count, flags) convoke::os::renumber_descriptor(eventfd(count, flags))
#define timerfd_create(clock, flags) convoke::os::renumber_descriptor(timerfd_create(clock, flags))
