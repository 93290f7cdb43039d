#include "network/failover/socket_keeper.hpp"

#include "base/log.hpp"

namespace convoke::network {
namespace {

using namespace std::chrono_literals;
using State = ResumableStream::State;
using Monitoring = LaneSocket::Monitoring;

// The first applies while bytes are on their way or were just now, and the second otherwise.
constexpr Duration kCheckInterval = PathMeters::kSampleInterval;
constexpr Duration kOccasionalCheckInterval = 500ms;
constexpr Duration kShortestCheckInterval = 1ms;

// A socket that has sent nothing for this long frees its buffers, and is no longer checked.
constexpr Duration kIdleTime = 2s;

// When a connection is lost, the others send keepalives for this long.
constexpr Duration kProbingTime = 3s;

// An exiting process waits at most this long for a peer that is not reading. The kernel then goes
// on trying by itself.
constexpr Duration kLongestWaitAtExit = 8s;

// Extra time before giving up, so that if the peer's whole host has gone, the heartbeats report it
// first.
constexpr Duration kTimeForHeartbeats = 2s;

}  // namespace

SocketKeeper::SocketKeeper(Context& context, Target lane, ConnectionId id, std::string acceptance,
                           std::optional<RailRoute> primary, std::shared_ptr<LaneSocket> socket)
    : context_(context),
      lane_(lane),
      id_(id),
      acceptance_(std::move(acceptance)),
      primary_(std::move(primary)),
      socket_(std::move(socket)),
      route_(primary_.value_or(RailRoute())),
      changed_(context.dialling.loop),
      task_(context.dialling.loop.spawn(run(std::nullopt))) {
  if (primary_) os::probe_when_idle(socket_->fd(), kKeepaliveWhileIdle);
}

SocketKeeper::~SocketKeeper() {
  task_ = {};
  const LaneSocket::Lock socket = socket_->lock();
  socket->wake_keeper = nullptr;
}

// A local error, such as a lack of memory, ends the stream, but the keeper runs on until the lane
// closes the socket.
Async<> SocketKeeper::run(std::optional<Stream> claimed) {
  while (!status_.is_over || !socket_->lock()->is_closed) {
    try {
      if (claimed) co_await resume_on(*std::exchange(claimed, std::nullopt), false);
      co_await take_turn();
    } catch (const std::exception& error) {
      give_up(error.what());
    }
  }
  context_.on_finished(lane_.member, id_);
}

Async<> SocketKeeper::take_turn() {
  next_check_ = check();
  if (request_) context_.observer->relay(lane_.member, *std::exchange(request_, std::nullopt));
  if (trouble_ != Trouble::none && !is_wanted()) {
    socket_->end();
  } else if (trouble_ != Trouble::none) {
    co_await reconnect();
  } else if (should_fail_back()) {
    co_await fail_back();
  } else {
    co_await changed_.wait_until(is_detoured_ ? std::min(next_check_, from_now(1s)) : next_check_);
  }
}

// Sets `trouble_`, and returns when to check again.
Time SocketKeeper::check() {
  const Time now = Clock::now();
  const LaneSocket::Lock socket = socket_->lock();
  ResumableStream& stream = socket->stream;
  const os::TcpFlow before = status_;
  const bool had_hung_up = stream.has_hung_up();
  if (stream.is_replaying()) stream.flush();
  status_ = stream.status();
  if (primary_) measure(before, now);
  if (status_.delivered != before.delivered ||
      (status_.backlog == 0 && !stream.needs_connection())) {
    last_progress_ = counted_until_ = now;
    waited_ = {};
  }
  if (stream.has_hung_up() != had_hung_up && socket->wake_lane) socket->wake_lane();

  if (socket->is_closed || is_leaving_) follow_delivery(status_, now);
  if (socket->is_closed) stream.discard(INT32_MAX);
  if (socket->is_closed && !is_leaving_) stream.end();

  socket->monitoring = Monitoring::urgent;
  if (stream.needs_connection()) {
    if (trouble_ == Trouble::none) trouble_ = Trouble::reset;
    return now;
  }
  trouble_ = Trouble::none;
  status_.is_over = stream.state() == State::over;
  if (!status_.is_over) return check_while_open(*socket, now);
  if (socket->is_closed) return now;
  socket->monitoring = Monitoring::none;
  return kNever;
}

// Only scheduled checks are sampled. One that the lane has caused follows a write, and would be
// biased.
void SocketKeeper::measure(const os::TcpFlow& before, Time now) {
  context_.meters.add(lane_.member, route_, before, status_);
  if (status_.is_over) return;
  const os::TcpInput input = os::read_input(socket_->fd());
  is_receiving_ = input.since_arrival < kIdleTime;
  if (now >= next_check_) context_.meters.sample(route_, status_, input, now);
}

// The lane may close the descriptor when it closes the socket, so it is read only under the lock.
void SocketKeeper::wake_if_receiving() {
  if (!primary_ || next_check_ != kNever || status_.is_over) return;
  const LaneSocket::Lock socket = socket_->lock();
  if (socket->is_closed || os::read_input(socket_->fd()).since_arrival >= kIdleTime) return;
  if (socket->wake_keeper) socket->wake_keeper();
}

Time SocketKeeper::check_while_open(LaneSocket::Shared& socket, Time now) {
  ResumableStream& stream = socket.stream;
  if (primary_ && stall_.is_stalled(status_, now)) trouble_ = Trouble::stall;
  if (primary_ && is_wanted() && context_.outages.is_lost(route_)) trouble_ = Trouble::lost_path;
  if (socket.needs_peer_lane) ask_peer(false, now);
  if (reads_ahead_ && stream.read_ahead() > 0) {
    last_progress_ = last_use_ = now;
    if (socket.wake_lane) socket.wake_lane();
  }
  reads_ahead_ &= !stream.has_hung_up();

  if (socket.is_awaited && primary_) probe_until_ = std::max(probe_until_, now + kCheckInterval);
  if (is_probing_ != (now < probe_until_)) {
    is_probing_ = !is_probing_;
    os::probe_when_idle(socket_->fd(), is_probing_ ? kKeepaliveWhileAwaited : kKeepaliveWhileIdle);
  }
  if (std::exchange(last_sent_, stream.sent()) != stream.sent()) last_use_ = now;
  if (now - last_use_ >= kIdleTime) stream.shrink_to_fit();

  if (!socket.is_closed) socket.monitoring = Monitoring::close;
  if (is_leaving_ || stream.is_replaying() || reads_ahead_) {
    const Duration quiet = now - (reads_ahead_ ? last_use_ : last_progress_);
    return now + std::clamp(quiet / 4, kShortestCheckInterval, kCheckInterval);
  }
  const bool is_busy = status_.backlog > 0 || status_.is_retrying || is_receiving_ ||
                       now - last_use_ < kOccasionalCheckInterval;
  if (socket.needs_peer_lane || (primary_ && is_busy)) return next_multiple(kCheckInterval, now);
  const bool is_in_use = stream.keeps_bytes() || is_probing_;
  socket.monitoring = is_in_use ? Monitoring::occasional : Monitoring::none;
  return is_in_use ? next_multiple(kOccasionalCheckInterval, now) : kNever;
}

// Bytes are safe once the peer's kernel has them. If that has no room, the peer's control thread is
// asked to read them, so that this end need not wait for the peer's next call.
void SocketKeeper::follow_delivery(const os::TcpFlow& flow, Time now) {
  if (!std::exchange(is_leaving_, true)) last_progress_ = counted_until_ = now;
  if (flow.backlog == 0 || flow.is_over || !is_peer_present_ || is_abandoned_) {
    is_leaving_ = false;
  } else if (has_timed_out()) {
    log(CONVOKE_LOG_WARNING, "rank {} leaves with {} bytes that rank {} has not taken in {}",
        context_.dialling.identity.self, flow.backlog, lane_.member, convoke::describe(waited_));
    is_leaving_ = false;
  } else if (flow.unsent > 0) {
    ask_peer(true, now);
  }
}

// A request may be lost, so it is repeated.
void SocketKeeper::ask_peer(bool is_closing, Time now) {
  if (now < next_request_) return;
  next_request_ = now + kCheckInterval;
  request_ = {id_, is_closing, requests_++};
}

void SocketKeeper::on_request(const SocketRequest& request) {
  if (request.is_closing) last_use_ = Clock::now();
  reads_ahead_ |= request.is_closing;
  if (!request.is_closing) socket_->wake_lane();
  on_path_lost();
}

// Whatever broke another connection may have broken this one too, so it sends keepalives for a
// while.
void SocketKeeper::on_path_lost() {
  if (primary_) probe_until_ = from_now(kProbingTime);
  wake();
}

// When a data interface goes down, the kernel moves its connections to the next best route, which
// is often a default route through the management interface.
void SocketKeeper::on_routes_changed() {
  if (!primary_ || route_.needs_binding || status_.is_over) return;
  LaneSocket::Use use = LaneSocket::Use::signalling;
  std::string crossing;
  {
    const LaneSocket::Lock socket = socket_->lock();
    use = socket->use;
    const RailRoute& route = use == LaneSocket::Use::shared_route ? *primary_ : route_;
    crossing = context_.dialling.book.management_crossing(lane_.member, route.ends());
    if (!crossing.empty() || !socket->stream.needs_connection()) socket->crossing = crossing;
    if (crossing.empty() || socket->stream.status().peer_has_closed) return;
  }
  if (use == LaneSocket::Use::signalling) return;
  if (use == LaneSocket::Use::shared_route) return give_up("");
  socket_->detach();
  trouble_ = Trouble::lost_path;
  context_.outages.note_lost(lane_.member, route_, crossing);
  wake();
}

void SocketKeeper::set_peer_present(bool is_present) {
  is_peer_present_ = is_present;
  if (!is_present && socket_->lock()->stream.needs_connection()) socket_->end();
  wake();
}

void SocketKeeper::abandon() {
  is_abandoned_ = true;
  if (socket_->lock()->stream.needs_connection()) socket_->end();
  wake();
}

void SocketKeeper::begin_delivery() {
  timeout_ = std::min(timeout_, kLongestWaitAtExit);
  const LaneSocket::Lock socket = socket_->lock();
  follow_delivery(socket->stream.status(), Clock::now());
  if (is_leaving_) wake();
}

bool SocketKeeper::should_fail_back() const {
  return is_detoured_ && is_wanted() && !status_.peer_has_closed && !is_leaving_ &&
         Clock::now() >= next_fail_back_ && !context_.outages.is_lost(*primary_);
}

// Each wait counts for little more than was planned, since a longer one means that this process was
// suspended.
bool SocketKeeper::has_timed_out() {
  const Time now = Clock::now();
  waited_ += std::min(now - std::exchange(counted_until_, now), 2 * attempt_time());
  return waited_ - kTimeForHeartbeats >= timeout_;
}

void SocketKeeper::give_up(const std::string& reason) {
  const std::string crossing = socket_->lock()->crossing;
  is_leaving_ = false;
  context_.observer->on_unreachable(
      lane_.member, lane_.purpose.group,
      crossing.empty() ? reason : text("{}; {}", crossing, kManagementAdvice));
  socket_->end();
}

}  // namespace convoke::network
