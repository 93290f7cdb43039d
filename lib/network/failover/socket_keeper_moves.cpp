// How a socket's stream moves to a new connection. resumable_stream.hpp gives the steps.
#include "base/log.hpp"
#include "network/failover/socket_keeper.hpp"
#include "network/sockets.hpp"
#include "os/routes.hpp"

namespace convoke::network {
namespace {

using namespace std::chrono_literals;
using State = ResumableStream::State;

// If a new connection stalls this soon, its route is bad even though it passes a handshake.
constexpr Duration kTimeToProveItself = 5s;

constexpr Duration kPauseAfterFailedReturn = 1s;
constexpr int kMostDoublings = 4;

}  // namespace

Async<> SocketKeeper::reconnect() {
  Outages& outages = context_.outages;
  const bool is_stall = trouble_ == Trouble::stall;
  if (!outages.is_lost(route_)) {
    const bool has_relapsed = is_stall && Clock::now() - last_move_ < kTimeToProveItself;
    const Outcome outcome = co_await dial(route_, has_relapsed);
    if (outcome == Outcome::settled) co_return;
    if (outcome == Outcome::answers) {
      attempts_ =
          "new connections stall, as they do if the path loses large packets; check its MTU";
      outages.note_lost(lane_.member, route_, attempts_);
    } else if (outcome == Outcome::unreachable && is_stall) {
      outages.note_lost(lane_.member, route_, "it does not answer");
    }
  }

  for (Backoff backoff; is_wanted() && still_needs_connection();) {
    if (co_await dial(std::nullopt) == Outcome::settled) co_return;
    co_await context_.dialling.loop.sleep_until(from_now(backoff.next()));
  }
}

// The peer timeout runs only while something waits for the connection.
bool SocketKeeper::still_needs_connection() {
  {
    const LaneSocket::Lock socket = socket_->lock();
    const os::TcpFlow flow = socket->stream.status();
    is_leaving_ &= flow.backlog > 0;
    if (flow.is_over || has_recovered(*socket, flow)) return false;
    if (flow.backlog == 0 && !socket->is_awaited) {
      counted_until_ = Clock::now();
      return !socket->is_closed;
    }
  }
  if (!has_timed_out()) return true;
  give_up(text("no path has worked for {} (CONVOKE_PEER_TIMEOUT): {}", convoke::describe(timeout_),
               attempts_));
  return false;
}

// A stall may end by itself.
bool SocketKeeper::has_recovered(const LaneSocket::Shared& socket, const os::TcpFlow& flow) const {
  return trouble_ != Trouble::none && socket.stream.state() == State::open && !flow.is_retrying &&
         !context_.outages.is_lost(route_);
}

Async<> SocketKeeper::fail_back() {
  const Outcome outcome = co_await dial(primary_);
  if (outcome == Outcome::unreachable) {
    context_.outages.note_lost(lane_.member, *primary_, "it does not answer");
  }
  next_fail_back_ = from_now(outcome == Outcome::settled ? Duration{} : kPauseAfterFailedReturn);
}

// The old connection stays in use until there is a new one to claim. With `is_test` it only checks
// that the route responds, and claims nothing.
Async<SocketKeeper::Outcome> SocketKeeper::dial(std::optional<RailRoute> only_route, bool is_test) {
  const bool tries_all = !only_route;
  std::optional<Outcome> called_off;
  DialOptions options = {.timeout = attempt_time(), .replaces = id_, .acceptance = acceptance_};
  options.only_route = std::move(only_route);
  options.connect_timeout = tries_all ? kForever : stall_timeout(status_);
  options.last_resort = route_.target.address;
  options.carries_payload = socket_->lock()->use == LaneSocket::Use::payload;
  options.before_claim = [&] {
    if (!suspend_if_needed()) called_off = Outcome::settled;
    if (!called_off && is_test) called_off = Outcome::answers;
    return !called_off;
  };

  const auto dial = std::make_shared<Dial>(context_.dialling, lane_, std::move(options));
  dial_ = dial;
  std::optional<Established> connection = co_await dial->run();
  if (connection) {
    const bool has_resumed = co_await resume_on(std::move(connection->stream), true);
    co_return has_resumed ? Outcome::settled : Outcome::failed;
  }
  if (called_off) co_return *called_off;

  const DialFailure failure = dial->failure();
  attempts_ = failure.attempts;
  if (failure.member_gone && tries_all) {
    socket_->end();
    co_return Outcome::settled;
  }
  if (failure.was_slow) ++slow_attempts_;
  co_return failure.is_unreachable ? Outcome::unreachable : Outcome::failed;
}

bool SocketKeeper::suspend_if_needed() {
  const LaneSocket::Lock socket = socket_->lock();
  const os::TcpFlow flow = socket->stream.status();
  if (flow.is_over || has_recovered(*socket, flow)) return false;
  if (trouble_ == Trouble::none) trouble_ = Trouble::unfinished_move;
  socket->stream.suspend();
  return true;
}

// When both ends claim a connection at once, the lower member's claim wins.
ClaimReply SocketKeeper::consider(const Stream& stream) {
  const LaneSocket::Lock socket = socket_->lock();
  if (!primary_ || socket->stream.state() == State::over) return ClaimReply::unknown;
  const std::shared_ptr<const Dial> own = dial_.lock();
  if (own && own->has_claim_outstanding() && context_.dialling.identity.self < lane_.member) {
    return ClaimReply::duplicate;
  }
  const RailEnds ends = ends_of(stream.fd());
  if (socket->use == LaneSocket::Use::payload &&
      !(ends == primary_->ends() && primary_->needs_binding) &&
      !context_.dialling.book.management_crossing(lane_.member, ends).empty()) {
    return ClaimReply::duplicate;
  }
  if (trouble_ == Trouble::none) {
    socket->stream.status();
    trouble_ = socket->stream.needs_connection() ? Trouble::reset : Trouble::unfinished_move;
  }
  socket->stream.suspend();
  return ClaimReply::accepted;
}

void SocketKeeper::take(Stream stream) {
  os::reset_on_close(stream.fd(), true);
  task_ = {};
  task_ = context_.dialling.loop.spawn(run(std::move(stream)));
}

// This end may fail after the peer has resumed. The peer must then see a reset, since it would take
// a FIN for the end of the stream.
Async<bool> SocketKeeper::resume_on(Stream stream, bool dialled_here) {
  const AddressBook& book = context_.dialling.book;
  os::reset_on_close(stream.fd(), true);
  RailRoute route = book.route_of(lane_.member, stream.fd(), dialled_here);
  if (route.ends() == primary_->ends()) route = *primary_;
  if (route.needs_binding) os::bind_to_interface(stream.fd(), route.interface);

  uint64_t peer_has_received = 0;
  try {
    const Time until = from_now(attempt_time());
    co_await stream.write(serialize(socket_->detach()), until);
    peer_has_received = deserialize<uint64_t>(co_await stream.read(sizeof(uint64_t), until));
  } catch (const BrokenStream& broken) {
    if (broken.cause == BrokenStream::Cause::silence) ++slow_attempts_;
    co_return false;
  }

  const os::Descriptor connection = stream.release();
  const bool is_detour = !is_same_path(route, *primary_);
  const std::string crossing =
      route.needs_binding ? "" : book.management_crossing(lane_.member, route.ends());
  socket_->lock()->crossing = crossing;
  if (!socket_->lock()->stream.can_resume(peer_has_received)) {
    give_up("a proxy between them has lost bytes that it had acknowledged");
    co_return true;
  }
  os::probe_when_idle(connection.get(), kKeepaliveWhileIdle);
  is_probing_ = false;
  if (!socket_->resume(connection, peer_has_received, is_detour)) co_return false;
  is_detoured_ = is_detour;
  note_arrival(route);
  co_return true;
}

void SocketKeeper::note_arrival(const RailRoute& route) {
  const RailRoute old = std::exchange(route_, route);
  const Trouble cause = std::exchange(trouble_, Trouble::none);
  log(CONVOKE_LOG_DEBUG, "rank {} goes on with rank {} from {} to {}",
      context_.dialling.identity.self, lane_.member, route.interface, route.target.to_string());
  stall_ = {};
  slow_attempts_ = 0;
  last_move_ = last_progress_ = Clock::now();

  Outages& outages = context_.outages;
  if (!is_same_path(old, route)) {
    if (is_detoured_) outages.note_lost(lane_.member, old, "it does not answer");
  } else if (cause == Trouble::reset && !outages.is_lost(old)) {
    outages.note_reset(lane_.member, route);
  } else {
    outages.note_working(lane_.member, old);
  }
  outages.note_working(lane_.member, route);
}

bool SocketKeeper::is_same_path(const RailRoute& a, const RailRoute& b) const {
  const auto& [loop, identity, book] = context_.dialling;
  return share_interfaces(a.ends(), b.ends(), book.host(identity.self), book.host(lane_.member));
}

// Short attempts find a path soon after it is back. They get longer if the peer is slow to respond.
Duration SocketKeeper::attempt_time() const {
  return (1s + 10 * status_.usual_round_trip) * (1 << std::min(slow_attempts_, kMostDoublings));
}

}  // namespace convoke::network
