#include "network/acceptor.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "base/error.hpp"
#include "base/log.hpp"
#include "network/sockets.hpp"
#include "os/shared_memory.hpp"

namespace convoke::network {
namespace {

constexpr Duration kTimeToSayHello = std::chrono::seconds(10);
constexpr Duration kPauseAfterAcceptError = std::chrono::milliseconds(20);

// Few enough that a member's hello is read before newer visitors can displace it.
constexpr int kAcceptsPerTurn = 8;

// Enough for a member that dials in many groups at once. One that is displaced dials again.
constexpr size_t kClaimantsPerMember = 4;

std::string encode(Verdict verdict) { return {static_cast<char>(verdict)}; }

}  // namespace

Acceptor::Acceptor(EventLoop& loop, const Identity& identity, Listeners listeners,
                   Duration patience, Observer& observer)
    : loop_(loop),
      identity_(identity),
      patience_(patience),
      observer_(observer),
      beacon_(std::move(listeners.beacon)) {
  if (listeners.local) listeners.tcp.push_back(std::move(listeners.local));
  for (os::Descriptor& socket : listeners.tcp) {
    listeners_.push_back({Watch(loop, std::move(socket)), Timer(loop)});
    listen(listeners_.back());
  }
}

void Acceptor::listen(Listener& listener) {
  listener.watch.when_readable([this, &listener] {
    try {
      if (accept_some(listener.watch.fd())) return listen(listener);
    } catch (...) {
      log(CONVOKE_LOG_INFO, "cannot take a connection: {}", current_error().message);
    }
    listener.pause.in(kPauseAfterAcceptError, [this, &listener] { listen(listener); });
  });
}

// Returns false after an error that would only recur at once.
bool Acceptor::accept_some(int listener) {
  for (int i = 0; i < kAcceptsPerTurn; ++i) {
    sockaddr_storage storage = {};
    socklen_t size = sizeof storage;
    auto* source = reinterpret_cast<sockaddr*>(&storage);
    const int socket = ::accept4(listener, source, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0) {
      welcome(os::Descriptor(socket), IpAddress::of(source));
    } else if (errno == EAGAIN) {
      break;
    } else if (errno != ECONNABORTED && errno != EINTR) {
      // Out of descriptors, most likely. One that was accepted just now may yet be a member.
      if (i > 0) break;
      if (strangers_.empty()) return false;
      strangers_.pop_front();
    }
  }
  return true;
}

void Acceptor::welcome(os::Descriptor socket, std::optional<IpAddress> source) {
  if (strangers_.size() == kMostStrangers) strangers_.pop_front();
  const auto visit = strangers_.insert(
      strangers_.end(),
      {Conversation(loop_, std::move(socket)), AcceptorHandshake(identity_), source, Timer(loop_)});
  visit->deadline.in(kTimeToSayHello, [this, visit] { dismiss(visit); });
  visit->conversation.hear(kHello, [this, visit](auto bytes) { on_hello(visit, bytes); });
}

void Acceptor::on_hello(Visit visit, std::string_view bytes) {
  const Answer answer = visit->handshake.read_hello(bytes);
  if (visit->handshake.purpose().flow != 0 &&
      !os::is_spare_descriptor(visit->conversation.watch().fd())) {
    return dismiss(visit);
  }
  if (answer != Answer::stranger) visit->conversation.say(visit->handshake.challenge(answer));
  if (answer != Answer::member) return dismiss(visit);

  if (claimants_.size() == kMostStrangers + kClaimantsPerMember * identity_.size) {
    claimants_.pop_front();
  }
  claimants_.splice(claimants_.end(), strangers_, visit);
  visit->knows_job = true;
  visit->deadline.in(patience_, [this, visit] { dismiss(visit); });
  visit->conversation.hear(kClaimSize, [this, visit](auto bytes) { on_claim(visit, bytes); });
}

void Acceptor::on_claim(Visit visit, std::string_view bytes) {
  if (!visit->handshake.read_claim(bytes)) return dismiss(visit);
  if (visit->source || visit->handshake.purpose().control) return decide(visit);
  visit->conversation.watch().when_readable([this, visit] { on_segment(visit); });
}

void Acceptor::on_segment(Visit visit) {
  try {
    const os::ReceivedDescriptor received =
        os::receive_descriptor(visit->conversation.watch().fd());
    if (received.closed) return dismiss(visit);
    if (!received.descriptor) {
      return visit->conversation.watch().when_readable([this, visit] { on_segment(visit); });
    }
    if (!*received.descriptor) os::fail_for_lack_of_descriptors();
    visit->segment = os::Mapping::of_segment(*received.descriptor);
  } catch (const Error& error) {
    log(CONVOKE_LOG_INFO, "rank {} cannot share memory with rank {}: {}", identity_.self,
        visit->handshake.peer(), error.message);
    visit->conversation.say(encode(Verdict::no_segment));
    return dismiss(visit);
  }
  decide(visit);
}

// The verdict must precede any data on the socket. The observer gets the connection in the same
// turn of the loop, and so before it can hear of anything that the dialler does next.
void Acceptor::decide(Visit visit) {
  const AcceptorHandshake& handshake = visit->handshake;
  const Target target = {handshake.peer(), handshake.purpose()};
  if (visit->conversation.has_closed()) return dismiss(visit);
  const bool admitted = observer_.admits(target, handshake.replaces());
  const Verdict verdict = admitted ? Verdict::accepted : Verdict::duplicate;
  if (!visit->conversation.say(encode(verdict)) || !admitted) return dismiss(visit);

  const std::optional<IpAddress> source = visit->source;
  Established connection = {target, handshake.id(), !source, std::move(visit->conversation.watch()),
                            std::move(visit->segment)};
  dismiss(visit);
  observer_.on_accepted(std::move(connection), source);
}

void Acceptor::dismiss(Visit visit) { (visit->knows_job ? claimants_ : strangers_).erase(visit); }

}  // namespace convoke::network
