#include "rendezvous/stores/tcp_listener.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "base/error.hpp"
#include "rendezvous/stores/dialer.hpp"
#include "rendezvous/stores/tcp_protocol.hpp"

namespace convoke::tcp_store {
namespace {

using namespace std::chrono_literals;

// A process that is on its way out, or a passing connection, may hold the port for a moment.
constexpr Duration kPatienceWithBusyPort = 1s;

// Returns 0 or an errno.
int try_to_listen(const StoreAddress& address, os::Descriptor& listener) {
  const StoreEndpoint endpoint = literal_endpoints(address).list.at(0);
  listener = endpoint.open_socket();
  if (!listener) return errno;
  if (endpoint.family() == AF_INET6) {
    const int off = 0;
    ::setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  }
  const bool listening = ::bind(listener.get(), endpoint.get(), endpoint.size) == 0 &&
                         ::listen(listener.get(), INT_MAX) == 0;  // the kernel caps the backlog
  return listening ? 0 : errno;
}

int try_to_listen_everywhere(uint16_t port, os::Descriptor& listener) {
  const int error = try_to_listen({.host = "::", .port = port}, listener);
  if (error != EAFNOSUPPORT && error != EADDRNOTAVAIL) return error;
  return try_to_listen({.host = "0.0.0.0", .port = port}, listener);
}

bool held_by_a_store(StoreAddress address, const Waiter& waiter) {
  if (!address.implies_one_host()) address.host = "127.0.0.1";
  const Time until = Clock::now() + 500ms;
  try {
    auto channel = StoreDialer(address, StoreDialer::Ready::greeted, waiter).dial(until);
    return channel && channel->receive(kMagic.size(), until) == kMagic;
  } catch (const ChannelBroken&) {
    return false;
  }
}

[[noreturn]] void explain_busy_port(const StoreAddress& address, const Waiter& waiter) {
  if (held_by_a_store(address, waiter)) {
    throw Error(CONVOKE_ERROR_MISMATCH,
                text("rank 0 is a duplicate: the store's address {} is in use by another rank 0; "
                     "give each process its own rank, and each job its own CONVOKE_STORE",
                     address.describe()),
                {0});
  }
  fail(CONVOKE_ERROR_SYSTEM,
       "cannot serve the store {}: its port is already in use; name a free one in CONVOKE_STORE",
       address.describe());
}

}  // namespace

os::Descriptor listen_at(const StoreAddress& address, const Waiter& waiter) {
  const Time until = std::min(waiter.deadline(), Clock::now() + kPatienceWithBusyPort);
  while (true) {
    os::Descriptor listener;
    const int error = address.implies_one_host() ? try_to_listen(address, listener)
                                                 : try_to_listen_everywhere(address.port, listener);
    if (error == 0) return listener;
    if (error != EADDRINUSE) {
      const std::string action = "serve the store " + address.describe();
      errno = error;
      fail_with_errno(action);
    }
    if (Clock::now() >= until) explain_busy_port(address, waiter);
    waiter.pause(until);
  }
}

}  // namespace convoke::tcp_store
