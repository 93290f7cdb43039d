#include "meeting/server.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

#include "errors.hpp"
#include "meeting/socket.hpp"

namespace convoke::nccl {
namespace {

using namespace std::chrono_literals;

constexpr int kMostStrangers = 256;
constexpr auto kTimeToShowSecret = 10s;
constexpr auto kLongestLinger = 3s;

// Zero lets the system choose. Convoke itself explains a malformed setting, when ranks meet.
std::pair<unsigned, unsigned> allowed_ports() {
  const char* range = std::getenv("CONVOKE_PORTS");
  unsigned first = 0;
  unsigned last = 0;
  if (range == nullptr || std::sscanf(range, "%5u - %5u", &first, &last) < 1) return {0, 0};
  return {first, std::max(first, last)};
}

// Returns no socket, with errno set, on failure.
Socket listen_at(const Endpoint& endpoint) {
  Socket socket(::socket(endpoint.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (socket.fd() < 0) return socket;
  const int on = 1;
  const int off = 0;
  ::setsockopt(socket.fd(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(socket.fd(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  const bool listening = ::bind(socket.fd(), &endpoint.any, endpoint.size()) == 0 &&
                         ::listen(socket.fd(), INT_MAX) == 0;
  return listening ? std::move(socket) : Socket();
}

Socket listen_everywhere() {
  const auto [first, last] = allowed_ports();
  for (unsigned port = first; port <= last; ++port) {
    Socket socket = listen_at({in6addr_any, htons(port)});
    if (socket.fd() < 0 && errno != EADDRINUSE) socket = listen_at({in_addr{}, htons(port)});
    if (socket.fd() >= 0) return socket;
  }
  throw std::system_error(errno, std::generic_category(),
                          "cannot listen for the ranks that will hold this unique id");
}

void list_addresses(Ticket& ticket) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return;  // loopback still serves this host
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  auto* ipv4 = ticket.ipv4.begin();
  auto* ipv6 = ticket.ipv6.begin();
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const bool faces_outward = (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP;
    if (entry->ifa_addr == nullptr || !faces_outward) continue;
    if (entry->ifa_addr->sa_family == AF_INET && ipv4 != ticket.ipv4.end()) {
      *ipv4++ = reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr;
    } else if (entry->ifa_addr->sa_family == AF_INET6 && ipv6 != ticket.ipv6.end()) {
      const in6_addr address = reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr)->sin6_addr;
      if (!IN6_IS_ADDR_LINKLOCAL(&address)) *ipv6++ = address;
    }
  }
}

// A rank stays connected only while it meets the others, so each can have a thread.
class Server {
 public:
  Server() {
    Endpoint bound(in6addr_any, 0);
    socklen_t size = bound.size();
    ::getsockname(listener_.fd(), &bound.any, &size);
    ticket_.port = bound.family() == AF_INET ? bound.ipv4.sin_port : bound.ipv6.sin6_port;
    std::thread([this] { accept_forever(); }).detach();
  }

  // A forked child has none of the threads.
  bool is_ours() const { return owner_ == ::getpid(); }
  const Ticket& ticket() const { return ticket_; }

  void linger() const {
    const auto limit = std::chrono::steady_clock::now() + kLongestLinger;
    while (guests_ > 0 && std::chrono::steady_clock::now() < limit)
      std::this_thread::sleep_for(1ms);
  }

 private:
  void accept_forever() {
    while (true) {
      if (strangers_ >= kMostStrangers || !accept_one()) std::this_thread::sleep_for(10ms);
    }
  }

  bool accept_one() {
    Socket socket(::accept4(listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket.fd() < 0) return false;
    ++strangers_;
    try {
      std::thread([this, socket = std::move(socket)] { attend(socket); }).detach();
      return true;
    } catch (const std::exception&) {
      --strangers_;
      return false;
    }
  }

  void attend(const Socket& socket) {
    const bool admitted = shows_secret(socket);
    --strangers_;
    if (!admitted) return;
    ++guests_;
    try {
      socket.set_patience(0s);
      while (true) answer(socket);
    } catch (const std::exception&) {
      --guests_;  // it has hung up
    }
  }

  bool shows_secret(const Socket& socket) const try {
    socket.set_patience(kTimeToShowSecret);
    socket.send(ticket_.server);
    return socket.receive_token() == ticket_.secret;
  } catch (const std::exception&) {
    return false;
  }

  void answer(const Socket& socket) {
    const std::string verb = socket.receive_string();
    const std::string key = socket.receive_string();
    std::string value = socket.receive_string();
    std::string reply;
    {
      const std::lock_guard lock(mutex_);
      if (verb == kSet) values_[key] = std::move(value);
      if (verb == kRemove) values_.erase(key);
      if (verb == kGet && values_.contains(key)) reply = kFound + values_[key];
    }
    socket.send({reply});
  }

  const pid_t owner_ = ::getpid();
  const Socket listener_ = listen_everywhere();
  Ticket ticket_ = {.server = random_token(), .secret = random_token()};
  std::atomic<int> strangers_ = 0;
  std::atomic<int> guests_ = 0;
  std::mutex mutex_;
  std::map<std::string, std::string> values_;
};

std::mutex start_mutex;
std::atomic<Server*> server = nullptr;  // never destroyed

// This process's rank may be done while others are still reading the meeting's outcome.
[[gnu::destructor]] void linger_at_exit() {
  if (const Server* running = server; running != nullptr && running->is_ours()) running->linger();
}

}  // namespace

Ticket issue_ticket() {
  const std::lock_guard lock(start_mutex);
  if (server == nullptr || !server.load()->is_ours()) server = new Server;
  Ticket ticket = server.load()->ticket();
  ticket.meeting = random_token();
  list_addresses(ticket);
  return ticket;
}

}  // namespace convoke::nccl
