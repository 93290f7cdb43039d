#include "network/dial.hpp"

#include <unistd.h>

#include <cerrno>

#include "base/log.hpp"
#include "base/random.hpp"
#include "network/failover/stall_detector.hpp"
#include "network/path_source.hpp"
#include "network/sockets.hpp"
#include "os/tcp_flow.hpp"

namespace convoke::network {
namespace {

using namespace std::chrono_literals;
using Result = Attempt::Result;

constexpr Duration kUsualLateness = 50ms;
constexpr Duration kTimeToCatchUp = 1s;
constexpr Duration kStallCheckInterval = 200ms;

// Linux lets a user have only `ulimit -n` descriptors in flight. The job's own soon arrive, but
// another program may hold its own for ever.
constexpr Duration kLongestCongestion = 10s;

// A firewall may reject on one route alone. So once a proven route has refused, the others get
// kTimeForOtherRoutes to connect, plus twice the time that the refusal took. Those that ought to
// work get kTimeForLikelyRoutes, unless the member has closed its link.
constexpr Duration kTimeForOtherRoutes = 15ms;
constexpr Duration kTimeForLikelyRoutes = 3s;

constexpr int kMostTriesOnAnUnprovenRoute = 10;

// The member's host may be unable to use a rail that this one can.
constexpr int kMostRefusalsOfARail = 12;

}  // namespace

Credentials Identity::credentials_of(MemberId member, const AddressBook& book) const {
  return {job, member, true, is_meeting ? key + book.peer(member).meeting_key : key};
}

std::optional<Claim> Claim::decode(std::string_view bytes, const Identity& acceptor) try {
  const auto claim = deserialize<Claim>(bytes);
  const auto [member, purpose] = claim.dialler;
  const bool is_member = member >= 0 && member < acceptor.size && member != acceptor.self;
  const bool is_lane = !purpose.control && !acceptor.is_meeting &&
                       purpose.lane <= LaneId::messages && purpose.rail < kMostRails;
  if (is_member && (is_lane || purpose == Purpose())) return claim;
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

Dial::Dial(DialContext context, Target target, DialOptions options)
    : context_(context), target_(target), options_(std::move(options)) {}

Async<std::optional<Established>> Dial::run() {
  for (Backoff backoff; !failure_ && !has_expired();) {
    Attempt* winner = co_await race();
    if (winner == nullptr) break;
    const bool is_local = winner->is_local();
    Stream stream = std::move(*winner->stream);
    race_.reset();
    if (options_.before_claim && !options_.before_claim()) break;

    std::optional<Established> connection = co_await claim(std::move(stream), is_local);
    if (connection || failure_) co_return connection;
    is_claiming_ = false;
    // The caller tries again if it wants to.
    if (target_.purpose.flow != 0 || moves_a_socket()) break;
    log(segments_pass_ ? CONVOKE_LOG_DEBUG : CONVOKE_LOG_INFO, "rank {} dials rank {} again: {}",
        context_.identity.self, target_.member, last_error_);
    co_await context_.loop.sleep_until(std::min(deadline_, from_now(backoff.next())));
  }
  co_return std::nullopt;
}

// If the member dialled from an address that it publishes, whatever accepts at its port there must
// be the member. Connecting is then enough, which saves both ends a handshake.
Async<> Dial::probe(std::optional<IpAddress> likely) {
  const PeerAddresses& peer = context_.book.peer(target_.member);
  if (likely && peer.host->nics.contains(*likely) && !context_.book.is_own(*likely)) {
    const Endpoint endpoint = {*likely, peer.port};
    Race connection(context_.loop, {endpoint}, {});
    const Attempt* attempt = co_await connection.next(std::min(deadline_, from_now(1s)));
    if (attempt != nullptr && attempt->result == Result::reached) {
      co_return context_.book.note_reached(target_.member, endpoint);
    }
  }
  co_await race();
}

// Returns the attempt that reached the member, or null.
Async<Attempt*> Dial::race() {
  const auto start = [this] {
    const Race::Rules rules = {
        .credentials = context_.identity.credentials_of(target_.member, context_.book),
        .connect_timeout = options_.connect_timeout,
        .prepare = std::bind_front(&Dial::prepare, this)};
    race_began_ = Clock::now();
    gone_at_ = kNever;
    race_.emplace(context_.loop, routes(), rules);
  };
  start();
  const auto awaits_management = [this] {
    return management_allowed_from_ != kNever && management_allowed_from_ != Time();
  };
  while (!failure_ && !has_expired()) {
    const Time until =
        std::min({deadline_, gone_at_, awaits_management() ? management_allowed_from_ : kNever});
    Attempt* attempt = co_await race_->next(until);
    if (attempt != nullptr) {
      if (Attempt* winner = judge(*attempt)) co_return winner;
    } else if (gone_at_ != kNever) {
      gone_at_ = from_now(kTimeForOtherRoutes);
      if (!may_yet_be_reached()) give_up({.member_gone = true}, "");
    } else if (!awaits_management()) {
      if (race_->is_over()) break;
    } else if (Clock::now() < management_allowed_from_) {
      co_await context_.loop.sleep_until(until);
    } else if (race_->awaits_a_process()) {
      management_allowed_from_ = from_now(kTimeToCatchUp);
    } else {
      management_allowed_from_ = Time();
      start();
    }
  }
  co_return nullptr;
}

Attempt* Dial::judge(Attempt& attempt) {
  AddressBook& book = context_.book;
  const bool is_proven = book.is_proven(target_.member, attempt.route);

  if (attempt.result == Result::reached) {
    if (!target_.purpose.is_further_path()) book.note_reached(target_.member, attempt.route);
    return &attempt;
  }
  if (attempt.result == Result::out_of_descriptors) {
    failure_ = {.attempts = "cannot open a connection: " + attempt.remark, .is_own_fault = true};
  } else if (attempt.result == Result::refused && attempt.refusal.answer == Answer::other_key) {
    give_up({.has_other_key = true}, "; give every rank the same CONVOKE_SECRET");
  } else if (book.has_left_this_host(target_.member)) {
    give_up({.member_gone = true}, "");
  } else if (is_proven &&
             (attempt.result == Result::closed_port || attempt.result == Result::refused)) {
    gone_at_ = std::min(gone_at_, from_now(kTimeForOtherRoutes + 2 * (Clock::now() - race_began_)));
    race_->start_all();
  } else if (attempt.result == Result::resolved) {
    race_->add({attempt.endpoints.begin(), attempt.endpoints.end()});
  } else if (attempt.result == Result::closed_port && attempt.is_local()) {
    attempt.remark = "not on this host";
  } else if (attempt.result == Result::hung_up && target_.purpose.flow == 0 &&
             (is_proven || attempt.tries < kMostTriesOnAnUnprovenRoute)) {
    // A busy process accepts later; a dying one refuses.
    race_->retry(attempt, attempt.backoff.next());
  }
  return nullptr;
}

// Whether some attempt at the member's own address and port has connected, or may still do so.
bool Dial::may_yet_be_reached() const {
  const PeerAddresses& peer = context_.book.peer(target_.member);
  const bool waits_longer =
      !options_.has_seen_fin && Clock::now() - race_began_ < kTimeForLikelyRoutes;
  return race_->has_pending([&](const Attempt& attempt) {
    const auto* endpoint = std::get_if<Endpoint>(&attempt.route);
    if (endpoint == nullptr || endpoint->port != peer.port ||
        !peer.host->nics.contains(endpoint->address)) {
      return false;
    }
    return attempt.is_connected || (waits_longer && context_.book.ought_to_work(endpoint->address));
  });
}

void Dial::give_up(DialFailure failure, std::string_view cure) {
  failure.attempts = text("tried {}{}", race_->describe_attempts(), cure);
  failure_ = std::move(failure);
}

// Sets `last_error_` if it returns nothing.
Async<std::optional<Established>> Dial::claim(Stream socket, bool is_local) {
  const Identity& identity = context_.identity;
  const Purpose& purpose = target_.purpose;
  const AddressBook& book = context_.book;
  const Claim claim = {{identity.self, purpose},
                       deserialize<ConnectionId>(random_bytes(8)),
                       options_.replaces,
                       is_local || identity.is_plain(target_.member, purpose, book),
                       options_.acceptance};
  const int fd = socket.fd();
  Established connection = {target_, claim.id, is_local, true, std::move(socket)};
  const bool has_route = !is_local && !identity.is_meeting;
  if (has_route) connection.route = book.route_of(target_.member, fd, true);
  Stream& stream = connection.stream;
  std::string reply;

  // The member may adopt the connection at any moment from now on, so the claim gets a timeout of
  // its own. If this end then drops the socket, it must send a reset: the member would take a FIN
  // to mean that this process has closed the connection for good.
  is_claiming_ = true;
  os::reset_on_close(fd, true);
  const Time earlier_deadline = std::exchange(deadline_, std::max(deadline_, from_now(timeout_)));
  try {
    co_await stream.write(make_frame(serialize(claim)), deadline_);
    if (is_local && !purpose.control && !pass_segment(fd, connection.segment))
      co_return std::nullopt;
    const bool has_reply = co_await await_reply(stream, has_route);
    if (has_reply) reply = co_await stream.read(sizeof(ClaimReply), deadline_);
    connection.is_broken = !has_reply;
  } catch (const BrokenStream& broken) {
    if (broken.cause == BrokenStream::Cause::silence) failure_ = failure();
  }
  deadline_ = std::max(earlier_deadline, std::min(deadline_, Clock::now()));

  if (reply.empty()) {
    last_error_ = "the connection ended during the handshake";
    if (connection.is_broken && has_route && options_.on_reply_lost) {
      options_.on_reply_lost(std::move(connection));
    }
  } else if (static_cast<ClaimReply>(reply[0]) == ClaimReply::accepted) {
    if (claim.is_plain) stream.tls.reset();
    os::reset_on_close(fd, false);
    co_return std::move(connection);
  } else if (static_cast<ClaimReply>(reply[0]) == ClaimReply::no_segment) {
    segments_pass_ = false;
    last_error_ = "it cannot use a shared segment";
  } else if (static_cast<ClaimReply>(reply[0]) == ClaimReply::unknown) {
    failure_ = {.member_gone = true, .attempts = "it has closed that connection"};
  } else if (purpose.is_further_path() && ++refusals_ == kMostRefusalsOfARail) {
    failure_ = {.attempts = "its host cannot use the rail"};
  } else {
    // Either the member's own dial is about to cancel this one, or the member has no room yet. That
    // may last any time and is not a failure, so a lane's deadline starts again.
    if (!purpose.control) deadline_ = after(from_now(kTimeToCatchUp), timeout_);
    last_error_ = "it has this connection already, or no room for it yet";
  }
  co_return std::nullopt;
}

// It only peeks at the reply, so a failure leaves the TLS session intact.
Async<bool> Dial::await_reply(Stream& stream, bool may_stall) {
  StallDetector detector;
  for (bool is_probing = false;;) {
    const std::optional<char> first = co_await stream.try_peek(
        may_stall ? std::min(deadline_, from_now(kStallCheckInterval)) : deadline_);
    if (first && is_probing) os::probe_when_idle(stream.fd(), kKeepaliveWhileIdle);
    if (first || stream.has_closed()) co_return first.has_value();
    if (has_expired()) throw BrokenStream{BrokenStream::Cause::silence, ""};
    if (!may_stall) continue;
    if (!std::exchange(is_probing, true)) os::probe_when_idle(stream.fd(), kKeepaliveWhileAwaited);
    if (detector.is_stalled(os::read_flow(stream.fd()), Clock::now())) {
      os::reset_connection(stream.fd());
      co_return false;
    }
  }
}

bool Dial::pass_segment(int socket, os::Mapping& segment) try {
  const os::Descriptor file = os::create_segment(kPairSegmentBytes);
  segment = os::Mapping::of_segment(file);
  if (os::send_descriptor(socket, file)) return true;

  const int code = errno;
  segments_pass_ = code == EPIPE || code == ECONNRESET;  // the member closed the connection
  if (code == ETOOMANYREFS) {
    congested_since_ = std::min(congested_since_, Clock::now());
    segments_pass_ = !may_use_tcp() ||
                     Clock::now() - congested_since_ < std::min(kLongestCongestion, timeout_ / 2);
  }
  last_error_ = "cannot pass it a shared segment: " + explain(code);
  return false;
} catch (const Error& error) {
  segments_pass_ = false;
  last_error_ = error.message;
  if (!may_use_tcp() && !os::Descriptor(::dup(socket))) {  // no descriptor is free
    failure_ = {.attempts = last_error_, .is_own_fault = true};
  }
  return false;
}

// If this process was suspended past the deadline, the member gets a little more time.
bool Dial::has_expired() {
  const Time now = Clock::now();
  if (now < deadline_) return false;
  if (now - deadline_ <= kUsualLateness) return true;
  deadline_ = now + kTimeToCatchUp;
  return false;
}

DialFailure Dial::failure() const {
  if (failure_) return *failure_;
  if (is_claiming_) {
    return {.attempts = "it answered, but did not finish the handshake", .was_slow = true};
  }
  std::string attempts = last_error_.empty() ? "" : last_error_ + "; ";
  const std::string tried = race_ ? race_->describe_attempts() : "";
  if (!tried.empty()) attempts += text("tried {}; ", tried);
  return {.attempts = attempts + advice(),
          .is_unreachable = race_ && race_->is_unanswered(),
          .was_slow = race_ && (race_->awaits_a_process() || gone_at_ != kNever)};
}

}  // namespace convoke::network
