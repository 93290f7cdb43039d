#include "network/attempt.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "base/error.hpp"
#include "network/sockets.hpp"
#include "os/icmp_errors.hpp"
#include "os/local_socket.hpp"
#include "os/routes.hpp"

namespace convoke::network {
namespace {

std::unique_ptr<Path> make_path(const DialContext& context, const Target& target, bool local,
                                os::Descriptor socket) {
  return std::make_unique<Path>(
      Path{local, Conversation(context.loop, std::move(socket)),
           DiallerHandshake(context.identity, target.member, target.purpose)});
}

int pending_error(int socket) {
  int code = 0;
  socklen_t size = sizeof code;
  return ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &code, &size) == 0 ? code : errno;
}

bool is_connected(int socket) {
  sockaddr_storage peer = {};
  socklen_t size = sizeof peer;
  return ::getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) == 0;
}

}  // namespace

Attempt::Attempt(DialContext context, Target target, Route route, Task on_end)
    : context_(context),
      target_(target),
      route_(std::move(route)),
      on_end_(std::move(on_end)),
      timer_(context.loop) {
  start();
}

void Attempt::start() {
  ++tries_;
  try {
    if (const auto* local = std::get_if<LocalRoute>(&route_)) return connect(*local);
    if (const auto* endpoint = std::get_if<Endpoint>(&route_)) return connect(*endpoint);
    look_up(std::get<AdvertisedAddress>(route_));
  } catch (...) {
    end(State::blocked, current_error().message);
  }
}

// The dialler resolves a name, since its owner may know it only as a loopback address.
void Attempt::look_up(const AdvertisedAddress& name) {
  remark_ = "no answer from the name service";
  const auto result = std::make_shared<Resolution>();
  lookup_.emplace(
      context_.loop, [result, host = name.host] { *result = resolve(host); },
      [this, result, port = name.port] {
        for (const IpAddress& address : result->addresses) resolved_.push_back({address, port});
        end(State::blocked, resolved_.empty() ? "cannot resolve it: " + result->error : "");
      });
}

void Attempt::connect(const LocalRoute& local) {
  os::Descriptor socket = os::connect_locally(local.name);
  if (!socket) {
    const int code = errno;
    if (code == EAGAIN) return try_again("it accepts no connection");
    return end(code == ECONNREFUSED ? State::vacant : State::blocked, explain(code));
  }
  path_ = make_path(context_, target_, true, std::move(socket));
  greet();
}

void Attempt::connect(const Endpoint& endpoint) {
  if (!context_.may_use_management &&
      context_.book.medium(target_.member, endpoint) == Medium::management) {
    return end(State::blocked, "it would cross the management network");
  }
  const int family = endpoint.address.family();
  const SocketAddress address(endpoint);
  os::Descriptor socket = open_tcp_socket(family);
  if (!socket) return end(State::blocked, explain(errno));
  if (target_.purpose.flow != 0 && !os::is_spare_descriptor(socket.get())) {
    return end(State::blocked, "this rank has no descriptor to spare");
  }
  if (target_.purpose.rail != 0 && !tie_to_rail(socket.get())) {
    return end(State::blocked, "cannot send through the rail's interface");
  }
  os::keep_icmp_errors(socket.get(), family, true);
  if (::connect(socket.get(), address.get(), address.size()) != 0 && errno != EINPROGRESS) {
    return end(State::blocked, explain(errno));
  }
  path_ = make_path(context_, target_, false, std::move(socket));
  await_connect(family);
}

bool Attempt::tie_to_rail(int socket) const {
  const auto rail =
      context_.book.rail_route(context_.identity.self, target_.member, target_.purpose.rail);
  if (!rail) return false;
  const SocketAddress source({rail->source, 0});
  return ::bind(socket, source.get(), source.size()) == 0 &&
         (!rail->needs_binding || os::bind_to_interface(socket, rail->interface));
}

void Attempt::await_connect(int family) {
  path_->conversation.watch().when_writable([this, family] { on_connect_finished(family); });
}

void Attempt::on_connect_finished(int family) {
  const int socket = path_->conversation.watch().fd();
  const int code = pending_error(socket);
  if (code == 0 && is_connected(socket)) {
    os::keep_icmp_errors(socket, family, false);
    greet();
  } else if (os::has_icmp_error(socket)) {
    end(State::blocked,
        code == 0 || code == ECONNREFUSED ? "rejected by a firewall" : explain(code));
  } else if (code == 0) {
    await_connect(family);
  } else if (code == ECONNRESET || code == EPIPE) {
    try_again("closed without an answer");
  } else {
    end(code == ECONNREFUSED ? State::vacant : State::blocked, explain(code));
  }
}

void Attempt::greet() {
  greeted_ = true;
  remark_ = "connected, but no answer";
  path_->conversation.say(path_->handshake.hello());  // a closed socket shows when it is read
  path_->conversation.hear(kChallenge, [this](std::string_view bytes) { on_challenge(bytes); });
}

void Attempt::on_challenge(std::string_view bytes) {
  if (bytes.empty()) return try_again("closed without an answer");
  switch (path_->handshake.read_challenge(bytes)) {
    case Answer::member:
      return end(State::reached, "");
    case Answer::stranger:
      return end(State::vacant, "another program listens there");
    case Answer::other_version:
      return end(State::vacant, "a process with another wire version listens there");
    case Answer::other_job:
      return end(State::vacant, "another job listens there");
    case Answer::other_rank:
      return end(State::vacant, "another rank of this job listens there");
    case Answer::other_secret:
      return end(State::other_secret, "its secret differs from this rank's");
  }
}

// A process that is dying, or is crowded by strangers, closes a connection that it has accepted.
// The next try tells which. A further flow is not worth one.
void Attempt::try_again(std::string remark) {
  constexpr int kMostTriesOnAnUnprovenRoute = 10;
  if (target_.purpose.flow != 0 ||
      (tries_ >= kMostTriesOnAnUnprovenRoute && !context_.book.is_proven(target_.member, route_))) {
    return end(State::blocked, std::move(remark));
  }
  path_.reset();
  remark_ = std::move(remark);
  timer_.in(backoff_.next(), [this] { start(); });
}

void Attempt::end(State state, std::string remark) {
  if (state != State::reached) path_.reset();
  remark_ = std::move(remark);
  timer_.in(Duration::zero(), [this, state, on_end = on_end_] {
    state_ = state;
    on_end();
  });
}

}  // namespace convoke::network
