// Races the routes to one listener, with staggered starts as in Happy Eyeballs (RFC 8305). The
// caller decides what each result means, and whether to try a route again.
#pragma once

#include <deque>
#include <variant>

#include "network/address.hpp"
#include "network/handshake.hpp"
#include "network/join_options.hpp"

namespace convoke::network {

struct LocalRoute {
  bool operator==(const LocalRoute&) const = default;
  std::string name;
};

// A Unix socket, an address, or a name that is yet to be resolved.
using Route = std::variant<LocalRoute, Endpoint, AdvertisedAddress>;

std::string describe(const Route& route);

// An Endpoint if the host is a literal address.
Route route_to(const AdvertisedAddress& address);

struct Attempt {
  enum class Result : uint8_t {
    pending,
    reached,
    resolved,            // see `endpoints`
    closed_port,         // a reset, or no such Unix socket
    refused,             // see `refusal`
    hung_up,             // accepted and then closed, as by a dying or overloaded process
    blocked,             // nothing is known about what is there
    out_of_descriptors,  // in this process
  };

  bool is_local() const { return std::holds_alternative<LocalRoute>(route); }

  Route route;
  Result result = Result::pending;
  std::string remark = "no answer";
  int tries = 0;
  Backoff backoff;

  std::optional<Stream> stream;
  bool is_connected = false;
  bool is_silent = false;  // its connect has timed out
  Greeting refusal;
  std::vector<Endpoint> endpoints;
  Task task;
};

class Race {
 public:
  struct Rules {
    // Without them, a route is reached once its socket has connected.
    std::optional<Credentials> credentials;
    Duration connect_timeout = kForever;
    Duration handshake_timeout = kForever;

    // Prepares a socket. Returns why the endpoint must not be dialled, or else an empty string.
    std::function<std::string(const Endpoint&, int socket)> prepare;
  };

  Race(EventLoop& loop, const std::vector<Route>& routes, Rules rules);

  // The next attempt that has ended. Null at `until`, or once the race is over.
  Async<Attempt*> next(Time until);
  bool is_over() const;

  // Puts the routes that are new at the front of the queue.
  void add(const std::vector<Route>& routes);
  void retry(Attempt& attempt, Duration pause);

  // Starts the routes that are waiting for their turn.
  void start_all();

  // Whether no route has been accepted or refused.
  bool is_unanswered() const;

  // Whether a route has connected, and only the process at its end has yet to answer.
  bool awaits_a_process() const { return has_pending(&Attempt::is_connected); }
  bool has_pending(const std::function<bool(const Attempt&)>& condition) const;

  // Each route so far, with what became of it.
  std::string describe_attempts() const;

 private:
  void start_due_routes();
  Async<> follow(Attempt& attempt, Time start);
  Async<> look_up(Attempt& attempt);
  Async<> connect(Attempt& attempt);
  Async<> greet(Attempt& attempt);

  EventLoop& loop_;
  const Rules rules_;
  std::deque<Route> untried_;
  Time next_start_;
  Event changed_;
  std::deque<Attempt*> ended_;
  std::deque<Attempt> attempts_;
};

}  // namespace convoke::network
