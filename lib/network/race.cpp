#include "network/race.hpp"

#include <cerrno>

#include "network/sockets.hpp"
#include "os/icmp_errors.hpp"
#include "os/local_socket.hpp"

namespace convoke::network {
namespace {

using Result = Attempt::Result;

constexpr Duration kStagger = std::chrono::milliseconds(25);

void end(Attempt& attempt, Result result, std::string remark) {
  attempt.result = result;
  attempt.remark = std::move(remark);
}

void end_with_errno(Attempt& attempt, int code) {
  Result result = Result::blocked;
  if (code == ECONNREFUSED) result = Result::closed_port;
  // ECONNABORTED is a reset that was made on this host, as by `ss --kill`.
  if (code == ECONNRESET || code == ECONNABORTED || code == EPIPE || code == EAGAIN) {
    result = Result::hung_up;
  }
  if (is_out_of_descriptors(code)) result = Result::out_of_descriptors;
  end(attempt, result, explain(code));
}

}  // namespace

std::string describe(const Route& route) {
  if (const auto* endpoint = std::get_if<Endpoint>(&route)) return endpoint->to_string();
  if (const auto* name = std::get_if<AdvertisedAddress>(&route)) {
    return text("{}:{}", name->host, name->port);
  }
  return "its Unix socket";
}

Route route_to(const AdvertisedAddress& address) {
  const std::optional<IpAddress> literal = IpAddress::parse(address.host);
  return literal ? Route(Endpoint{*literal, address.port}) : Route(address);
}

Race::Race(EventLoop& loop, const std::vector<Route>& routes, Rules rules)
    : loop_(loop),
      rules_(std::move(rules)),
      untried_(routes.begin(), routes.end()),
      changed_(loop) {}

Async<Attempt*> Race::next(Time until) {
  while (ended_.empty()) {
    start_due_routes();
    if (is_over() || Clock::now() >= until) co_return nullptr;
    co_await changed_.wait_until(untried_.empty() ? until : std::min(until, next_start_));
  }
  Attempt* attempt = ended_.front();
  ended_.pop_front();
  if (attempt->tries == 1) next_start_ = Time();
  co_return attempt;
}

bool Race::is_over() const {
  return untried_.empty() && ended_.empty() &&
         std::ranges::count(attempts_, Result::pending, &Attempt::result) == 0;
}

void Race::add(const std::vector<Route>& routes) {
  auto place = untried_.begin();
  for (const Route& route : routes) {
    if (std::ranges::count(attempts_, route, &Attempt::route) == 0 &&
        std::ranges::count(untried_, route) == 0) {
      place = std::next(untried_.insert(place, route));
    }
  }
}

void Race::retry(Attempt& attempt, Duration pause) {
  attempt.result = Result::pending;
  attempt.stream.reset();
  attempt.task = loop_.spawn(follow(attempt, from_now(pause)));
}

void Race::start_all() {
  while (!untried_.empty()) {
    next_start_ = Time();
    start_due_routes();
  }
}

void Race::start_due_routes() {
  if (untried_.empty() || Clock::now() < next_start_) return;
  Attempt& attempt = attempts_.emplace_back();
  attempt.route = std::move(untried_.front());
  untried_.pop_front();
  attempt.task = loop_.spawn(follow(attempt, Time()));
  // The Unix socket is tried alone. On another host it fails at once, and on this one it must not
  // lose the race to TCP.
  next_start_ = attempt.is_local() ? kNever : from_now(kStagger);
}

Async<> Race::follow(Attempt& attempt, Time start) {
  if (start > Clock::now()) co_await loop_.sleep_until(start);
  ++attempt.tries;
  attempt.is_silent = false;
  try {
    if (std::holds_alternative<AdvertisedAddress>(attempt.route)) {
      co_await look_up(attempt);
    } else {
      co_await connect(attempt);
      if (attempt.result == Result::pending) co_await greet(attempt);
    }
  } catch (const BrokenStream& broken) {
    const bool is_silent = broken.cause == BrokenStream::Cause::silence;
    end(attempt, Result::hung_up, is_silent ? attempt.remark : "closed without an answer");
  } catch (const std::exception& error) {
    end(attempt, Result::blocked, error.what());
  }
  if (attempt.result != Result::reached) attempt.stream.reset();
  ended_.push_back(&attempt);
  changed_.notify();
}

// The dialler resolves the name, since on the host that published it, it may mean a loopback
// address.
Async<> Race::look_up(Attempt& attempt) {
  const AdvertisedAddress name = std::get<AdvertisedAddress>(attempt.route);
  const auto found = std::make_shared<Resolution>();
  const std::function<void()> work = [found, name] { *found = resolve(name.host, name.port); };
  if (attempt.tries == 1) attempt.remark = "no answer from the name service";
  co_await loop_.run_in_background(work);

  attempt.endpoints = found->endpoints;
  end(attempt, Result::resolved, found->error.empty() ? "" : "cannot resolve it: " + found->error);
}

Async<> Race::connect(Attempt& attempt) {
  if (const auto* local = std::get_if<LocalRoute>(&attempt.route)) {
    os::Descriptor socket = os::connect_locally(local->name);
    if (!socket) co_return end_with_errno(attempt, errno);
    attempt.stream.emplace(loop_, std::move(socket));
    co_return;
  }

  const Endpoint endpoint = std::get<Endpoint>(attempt.route);
  const int family = endpoint.address.family();
  os::Descriptor socket = open_tcp_socket(family);
  if (!socket) co_return end_with_errno(attempt, errno);
  const int fd = socket.get();
  const std::string obstacle = rules_.prepare ? rules_.prepare(endpoint, fd) : "";
  if (!obstacle.empty()) co_return end(attempt, Result::blocked, obstacle);

  const SocketAddress address(endpoint);
  os::keep_icmp_errors(fd, family, true);
  if (::connect(fd, address.get(), address.size()) != 0 && errno != EINPROGRESS) {
    co_return end_with_errno(attempt, errno);
  }
  attempt.stream.emplace(loop_, std::move(socket));
  const Time limit = from_now(rules_.connect_timeout);
  while (true) {
    const int code = pending_error(fd);
    if (code == 0 && peer_end(fd).port != 0) co_return os::keep_icmp_errors(fd, family, false);
    if (os::has_icmp_error(fd)) {
      const bool is_rejection = code == 0 || code == ECONNREFUSED;
      co_return end(attempt, Result::blocked,
                    is_rejection ? "rejected by a firewall" : explain(code));
    }
    if (code != 0) co_return end_with_errno(attempt, code);
    attempt.is_silent = Clock::now() >= limit;
    if (attempt.is_silent) co_return end(attempt, Result::blocked, "no answer");
    co_await attempt.stream->watch().until_writable(limit);
  }
}

Async<> Race::greet(Attempt& attempt) {
  attempt.is_connected = true;
  attempt.remark = "connected, but no answer";
  if (rules_.credentials) {
    const Time limit = from_now(rules_.handshake_timeout);
    attempt.refusal = co_await handshake_as_dialler(*attempt.stream, *rules_.credentials, limit);
  }
  Result result = Result::refused;
  if (attempt.refusal.answer == Answer::accepted) result = Result::reached;
  if (attempt.refusal.answer == Answer::try_again) result = Result::hung_up;
  end(attempt, result, attempt.refusal.explain());
}

bool Race::is_unanswered() const {
  return std::ranges::all_of(attempts_, [](const Attempt& attempt) {
    return !attempt.is_connected &&
           (attempt.result == Result::pending || attempt.result == Result::blocked);
  });
}

bool Race::has_pending(const std::function<bool(const Attempt&)>& condition) const {
  return std::ranges::any_of(attempts_, [&](const Attempt& attempt) {
    return attempt.result == Result::pending && condition(attempt);
  });
}

std::string Race::describe_attempts() const {
  std::string list;
  for (const Attempt& attempt : attempts_) {
    if (attempt.remark.empty()) continue;
    list += text("{}{} ({})", list.empty() ? "" : ", ", describe(attempt.route), attempt.remark);
  }
  return list;
}

}  // namespace convoke::network
