#include "network/dial.hpp"

#include <algorithm>
#include <cerrno>

#include "base/error.hpp"
#include "base/log.hpp"
#include "network/sockets.hpp"
#include "os/shared_memory.hpp"

namespace convoke::network {
namespace {

constexpr Duration kUsualLateness = std::chrono::milliseconds(50);
constexpr Duration kTimeToCatchUp = std::chrono::seconds(1);

// Long enough for a lost SYN to be sent again, and for the member to dial back.
constexpr Duration kTimeForPayloadRoutes = std::chrono::seconds(3);

// Linux lets a user have only `ulimit -n` descriptors in flight. The job's own soon arrive, but
// another program may hold its own for ever.
constexpr Duration kLongestCongestion = std::chrono::seconds(10);

// The member's host may be unable to use a rail that this one can.
constexpr int kMostRefusalsOfARail = 12;

}  // namespace

Dial::Dial(DialContext context, Target target, ConnectionId replaces, Duration timeout,
           Observer& observer)
    : context_(context),
      target_(target),
      replaces_(replaces),
      timeout_(timeout),
      observer_(observer),
      last_resort_(context.loop),
      deadline_(context.loop),
      pause_(context.loop) {
  expire_at(from_now(timeout));
  start_race();
}

// Time in which this process did not run is not the member's fault. And a claim gets a timeout of
// its own, because the member may have adopted the connection already.
void Dial::expire_at(Time due) {
  deadline_.at(due, [this, due] {
    const Time now = Clock::now();
    if (now - due > kUsualLateness) return expire_at(now + kTimeToCatchUp);
    if (claimed_ && now < claim_expires_) return expire_at(claim_expires_);
    fail(Race::Outcome::lost);
  });
}

bool Dial::both_allow(convoke_transport transport) const {
  return context_.book.card(context_.identity.self).member.transports.has(transport) &&
         context_.book.card(target_.member).member.transports.has(transport);
}

bool Dial::may_use_local_socket() const {
  if (target_.purpose.is_further_path()) return false;
  return target_.purpose.control || (both_allow(CONVOKE_TRANSPORT_SHM) && segments_pass_);
}

bool Dial::may_use_rdma() const {
  return both_allow(CONVOKE_TRANSPORT_VERBS) || both_allow(CONVOKE_TRANSPORT_FABRIC);
}

bool Dial::may_use_tcp() const {
  // The RDMA transports are set up over TCP.
  return target_.purpose.control || both_allow(CONVOKE_TRANSPORT_TCP) || may_use_rdma();
}

std::vector<Route> Dial::tcp_routes() {
  const AddressBook& book = context_.book;
  if (context_.only_endpoint) return {*context_.only_endpoint};
  if (target_.purpose.rail != 0) {
    const auto rail = book.rail_route(context_.identity.self, target_.member, target_.purpose.rail);
    return rail ? std::vector<Route>{rail->target} : std::vector<Route>();
  }

  std::vector<Route> routes;
  std::vector<Route> managed;
  bool has_payload_route = false;
  for (Route& route : book.tcp_routes(target_.member)) {
    const Medium medium = book.medium(target_.member, route);
    has_payload_route |= medium == Medium::payload;
    (medium == Medium::management ? managed : routes).push_back(std::move(route));
  }
  const bool is_control = target_.purpose.control;
  routes.insert(is_control ? routes.begin() : routes.end(), managed.begin(), managed.end());

  // RDMA needs no IP network of its own, so a pair may set it up over the management network.
  const bool may_resort = may_use_rdma() && book.must_avoid_management(target_.member);
  if (is_control || (may_resort && !has_payload_route)) {
    management_ = Management::allowed;
  } else if (may_resort && management_ == Management::barred) {
    management_ = Management::held_back;
    resort_to_management_later();
  }
  context_.may_use_management = management_ == Management::allowed;
  return routes;
}

void Dial::resort_to_management_later() {
  last_resort_.in(std::min(kTimeForPayloadRoutes, timeout_ / 2), [this] {
    if (!race_ || race_->awaits_a_process()) return resort_to_management_later();
    management_ = Management::allowed;
    start_race();
  });
}

void Dial::start_race() {
  std::vector<Route> routes;
  if (may_use_tcp()) routes = tcp_routes();
  if (may_use_local_socket()) {
    routes.insert(routes.begin(), LocalRoute{context_.book.card(target_.member).local_name});
  }
  if (routes.empty()) return pause_.in(Duration::zero(), [this] { fail(Race::Outcome::lost); });
  race_.emplace(context_, target_, std::move(routes),
                [this](Race::Outcome outcome) { on_race_ended(outcome); });
}

void Dial::on_race_ended(Race::Outcome outcome) {
  if (outcome == Race::Outcome::lost && management_ == Management::held_back) return;
  if (outcome != Race::Outcome::won) return fail(outcome);
  Path path = race_->take_path();
  race_.reset();
  claim(std::move(path));
}

void Dial::claim(Path path) {
  claimed_ = std::make_unique<Path>(std::move(path));
  claim_expires_ = from_now(timeout_);
  if (!claimed_->conversation.say(claimed_->handshake.claim(replaces_))) {
    return race_again("it closed the connection during the handshake");
  }
  if (claimed_->local && !target_.purpose.control && !pass_segment()) return;
  claimed_->conversation.hear(sizeof(Verdict), [this](auto bytes) { on_verdict(bytes); });
}

// Arranges another race if it fails.
bool Dial::pass_segment() {
  try {
    const os::Descriptor segment = os::create_segment(kPairSegmentBytes);
    segment_ = os::Mapping::of_segment(segment);
    if (os::send_descriptor(claimed_->conversation.watch().fd(), segment)) return true;
    const int code = errno;
    segments_pass_ = code == EPIPE || code == ECONNRESET;  // the member closed the connection
    if (code == ETOOMANYREFS) {
      congested_since_ = std::min(congested_since_, Clock::now());
      segments_pass_ = !may_use_tcp() ||
                       Clock::now() - congested_since_ < std::min(kLongestCongestion, timeout_ / 2);
    }
    race_again("cannot pass it a shared segment: " + explain(code));
  } catch (const Error& error) {
    segments_pass_ = false;
    race_again(error.message);
  }
  return false;
}

void Dial::on_verdict(std::string_view bytes) {
  if (bytes.empty()) return race_again("it closed the connection during the handshake");
  switch (static_cast<Verdict>(bytes[0])) {
    case Verdict::accepted:
      return observer_.on_dialled({target_, claimed_->handshake.id(), claimed_->local,
                                   std::move(claimed_->conversation.watch()), std::move(segment_),
                                   true});
    case Verdict::no_segment:
      segments_pass_ = false;
      return race_again("it cannot use a shared segment");
    default:
      if (target_.purpose.is_further_path() && ++refusals_ == kMostRefusalsOfARail) {
        return fail(Race::Outcome::lost);
      }
      // Either the member's own dial is about to cancel this one, or the member has yet to make
      // room. The latter lasts as long as the member likes, and is no failure.
      if (!target_.purpose.control) expire_at(after(Clock::now() + kTimeToCatchUp, timeout_));
      return race_again("it has this connection already, or no room for it yet");
  }
}

void Dial::race_again(std::string setback) {
  log(segments_pass_ ? CONVOKE_LOG_DEBUG : CONVOKE_LOG_INFO, "rank {} dials rank {} again: {}",
      context_.identity.self, target_.member, setback);
  claimed_.reset();
  segment_ = {};
  setback_ = std::move(setback);
  pause_.in(backoff_.next(), [this] { start_race(); });
}

void Dial::fail(Race::Outcome outcome) {
  FailedDial failed = {.other_secret = outcome == Race::Outcome::other_secret};
  failed.failure.member_gone = outcome == Race::Outcome::member_gone;
  if (outcome == Race::Outcome::lost) {
    failed.failure.attempts = describe_attempts();
  } else {
    failed.failure.attempts = "tried " + race_->describe_attempts();
    if (failed.other_secret) failed.failure.attempts += "; give every rank the same CONVOKE_SECRET";
  }
  observer_.on_dial_failed(target_, std::move(failed));
}

std::string Dial::describe_attempts() const {
  if (refusals_ == kMostRefusalsOfARail) return "its host cannot use the rail";
  if (claimed_) return "it answered, but did not finish the handshake";
  std::string description = setback_.empty() ? "" : setback_ + "; ";
  if (race_) description += text("tried {}; ", race_->describe_attempts());
  return description + advice();
}

std::string Dial::advice() const {
  if (!may_use_tcp()) {
    return may_use_local_socket() || !segments_pass_
               ? "shared memory does not reach it, so allow tcp in CONVOKE_TRANSPORTS on both ranks"
               : "the two ranks allow neither shm nor tcp in common; check CONVOKE_TRANSPORTS";
  }
  if (!context_.may_use_management && context_.book.must_avoid_management(target_.member)) {
    return std::string(kManagementAdvice);
  }
  return "behind a firewall, set CONVOKE_PORTS to ports that are open; behind NAT, set "
         "CONVOKE_ADVERTISE; if an address is missing, check CONVOKE_INTERFACES";
}

}  // namespace convoke::network
