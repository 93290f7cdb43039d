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

constexpr const char* kGaveWay = "its Unix socket is used instead";

bool leads_to_this_host(const Route& route) {
  const auto* endpoint = std::get_if<Endpoint>(&route);
  return endpoint != nullptr &&
         (endpoint->address.is_loopback() ||
          std::ranges::count(list_interfaces(), endpoint->address, &InterfaceAddress::address) > 0);
}

// TCP could win the race just as the store comes up, and it needs a secret where the Unix socket
// does not. So a route to this host gives way once that socket is there.
bool gives_way(const Route& route, const std::string& local_name) {
  return !local_name.empty() && leads_to_this_host(route) &&
         os::leads_to_own_user(os::connect_locally(local_name).get());
}

}  // namespace

StoreDialer::StoreDialer(EventLoop& loop, const MeetingClock& clock,
                         const std::vector<Route>& routes, std::optional<Credentials> credentials,
                         std::string local_name)
    : clock_(clock),
      local_name_(std::move(local_name)),
      race_(loop, {},
            {std::move(credentials), kConnectTimeout, kHandshakeTimeout,
             [name = local_name_](const Endpoint& endpoint, int /*socket*/) {
               return gives_way(endpoint, name) ? kGaveWay : "";
             }}) {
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
    // The Unix socket may have come up since this route was dialled.
    if (attempt->result == Attempt::Result::refused && gives_way(attempt->route, local_name_)) {
      attempt->result = Attempt::Result::blocked;
      attempt->remark = kGaveWay;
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
