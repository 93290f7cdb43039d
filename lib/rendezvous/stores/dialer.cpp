#include "rendezvous/stores/dialer.hpp"

#include "network/interfaces.hpp"
#include "os/local_socket.hpp"
#include "os/unix_socket_facts.hpp"

namespace convoke {
namespace {

using namespace std::chrono_literals;
using namespace network;

// A connect is started afresh after this long. The kernel's growing gaps between SYNs would be slow
// to notice a store that has come up late.
constexpr Duration kConnectTimeout = 1500ms;
constexpr Duration kHandshakeTimeout = 10s;

bool leads_to_this_host(const Route& route) {
  const auto* endpoint = std::get_if<Endpoint>(&route);
  return endpoint != nullptr &&
         (endpoint->address.is_loopback() ||
          std::ranges::count(list_interfaces(), endpoint->address, &InterfaceAddress::address) > 0);
}

// Refuses a TCP route to this host if the store's Unix socket is there. Otherwise TCP could win the
// race just as the store comes up, and it needs a secret where the Unix socket does not.
std::string defer_to_unix_socket(const std::string& name, const Endpoint& endpoint,
                                 int /*socket*/) {
  const bool is_needless = !name.empty() && leads_to_this_host(endpoint) &&
                           os::leads_to_own_user(os::connect_locally(name).get());
  return is_needless ? "its Unix socket is used instead" : "";
}

}  // namespace

StoreDialer::StoreDialer(EventLoop& loop, const MeetingClock& clock,
                         const std::vector<Route>& routes, std::optional<Credentials> credentials,
                         std::string local_name)
    : clock_(clock),
      local_name_(std::move(local_name)),
      race_(loop, {},
            {std::move(credentials), kConnectTimeout, kHandshakeTimeout,
             std::bind_front(defer_to_unix_socket, local_name_)}) {
  add(routes);
}

// A name is looked up repeatedly, since a restarted host may come back at another address.
Async<Attempt*> StoreDialer::next(Time until) {
  while (true) {
    Attempt* attempt = co_await race_.next(until);
    if (attempt == nullptr) co_return nullptr;
    if (attempt->result == Attempt::Result::out_of_descriptors) {
      fail(CONVOKE_ERROR_SYSTEM, "cannot dial the store: {}", attempt->remark);
    }
    if (attempt->result != Attempt::Result::resolved) co_return attempt;
    add({attempt->endpoints.begin(), attempt->endpoints.end()});
    race_.retry(*attempt, std::clamp<Duration>(clock_.elapsed() / 4, 100ms, 1s));
  }
}

// It waits longer after a refusal, since a handshake costs the listener more than a reset does.
void StoreDialer::retry(Attempt& attempt) {
  const bool was_refused = attempt.result == Attempt::Result::refused;
  race_.retry(attempt, std::max<Duration>(clock_.retry_delay(), was_refused ? 100ms : 0ms));
}

void StoreDialer::add(const std::vector<Route>& routes) {
  race_.add(routes);
  if (!local_name_.empty() && std::ranges::any_of(routes, leads_to_this_host)) {
    race_.add({LocalRoute{local_name_}});
  }
}

}  // namespace convoke
