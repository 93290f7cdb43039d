#include "network/connection_manager.hpp"

#include <sys/socket.h>

#include "base/log.hpp"

namespace convoke::network {
namespace {

// Enough for a member that dials in many groups at once.
constexpr size_t kClaimsPerMember = 4;

// Nothing if this rank cannot use the segment that follows a local lane's claim.
Async<std::optional<os::Mapping>> receive_segment(Stream& stream, Time until) {
  co_await stream.peek(until);
  try {
    os::ReceivedDescriptor received = os::receive_descriptor(stream.fd());
    if (!received.descriptor || !*received.descriptor) os::fail_for_lack_of_descriptors();
    co_return os::Mapping::of_segment(*received.descriptor);
  } catch (const Error& error) {
    log(CONVOKE_LOG_INFO, "cannot share memory with a peer: {}", error.message);
  }
  co_return std::nullopt;
}

// Returns the bytes as they went on the wire, or nothing unless the socket took them all.
std::optional<std::string> reply(Stream& stream, ClaimReply reply) {
  const std::string bytes = stream.tls ? stream.tls->seal(serialize(reply)) : serialize(reply);
  const ssize_t sent = ::send(stream.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return sent > 0 && sent == std::ssize(bytes) ? std::optional(bytes) : std::nullopt;
}

}  // namespace

ConnectionManager::ConnectionManager(EventLoop& loop, Identity identity, AddressBook book,
                                     const Listeners& listeners, Duration peer_timeout,
                                     size_t largest_frame)
    : loop_(loop),
      identity_(std::move(identity)),
      book_(std::move(book)),
      peer_timeout_(peer_timeout),
      largest_frame_(largest_frame) {
  Acceptor::Service& service = *this;
  acceptor_.emplace(loop, listeners.sockets, identity_.credentials_of(identity_.self, book_),
                    kMostUnidentified + kClaimsPerMember * identity_.size, service);
}

void ConnectionManager::dial(MemberId member, Purpose purpose) {
  const Target target = {member, purpose.control ? Purpose() : purpose};
  if (purpose.control ? links_.contains(member) : lanes_.contains(target)) return;
  start_dial(target, std::nullopt);
}

std::vector<MemberId> ConnectionManager::members_on_host() const {
  std::vector<MemberId> members;
  for (MemberId member = 0; member < identity_.size; ++member) {
    if (book_.shares_host(member)) members.push_back(member);
  }
  return members;
}

void ConnectionManager::forget(GroupId group) {
  const auto in_group = [group](const Target& target) {
    return !target.purpose.control && target.purpose.group == group;
  };
  std::erase_if(lanes_, in_group);
  std::erase_if(paths_, [&](const auto& entry) { return in_group(entry.first); });
  std::erase_if(dials_, [&](const auto& entry) { return in_group(entry.first); });
  std::erase_if(unanswered_, [&](const auto& entry) { return in_group(entry.second.target); });
}

void ConnectionManager::set_present(MemberId member, bool is_present) {
  failover_.for_each_to(member, [&](SocketKeeper& keeper) { keeper.set_peer_present(is_present); });
}

void ConnectionManager::on_group_failed(GroupId group) {
  failover_.for_each([group](SocketKeeper& keeper) {
    if (keeper.lane().purpose.group == group) keeper.abandon();
  });
}

void ConnectionManager::on_request(MemberId member, const SocketRequest& request) {
  if (SocketKeeper* keeper = failover_.find(member, request.socket)) keeper->on_request(request);
}

void ConnectionManager::begin_delivery() {
  failover_.for_each([](SocketKeeper& keeper) { keeper.begin_delivery(); });
}

bool ConnectionManager::has_failed_for_good(MemberId member) const {
  const auto last = link_failures_.find(member);
  if (last == link_failures_.end()) return false;
  return last->second.has_other_key || last->second.member_gone || last->second.is_own_fault;
}

Error ConnectionManager::explain_missing_links(std::vector<MemberId> missing,
                                               Duration waited) const {
  constexpr size_t kMostExplained = 4;
  std::ranges::sort(missing);
  Error error(CONVOKE_ERROR_TIMEOUT,
              text("{} came to the store, but had not connected with rank {} {} later",
                   name_ranks(missing), identity_.self, convoke::describe(waited)),
              missing);
  size_t explained = 0;
  for (const MemberId member : missing) {
    DialFailure failure = {.attempts = "it has not dialled this rank"};
    if (dials_.contains({member})) failure = dials_.at({member}).dial.failure();
    if (link_failures_.contains(member)) failure = link_failures_.at(member);

    if (failure.is_own_fault) return own_fault(failure.attempts);
    if (failure.has_other_key) error.status = CONVOKE_ERROR_MISMATCH;
    if (failure.member_gone && error.status == CONVOKE_ERROR_TIMEOUT) {
      error.status = CONVOKE_ERROR_PEER_LOST;
    }
    if (explained++ >= kMostExplained) continue;
    const Member& who = book_.peer(member).member;
    error.message += text("; rank {} ({}, pid {}){}: {}", member, who.host_name, who.pid,
                          failure.member_gone ? " has ended" : "", failure.attempts);
  }
  return error;
}

Error ConnectionManager::own_fault(std::string_view clause) const {
  const Member& self = book_.peer(identity_.self).member;
  return {CONVOKE_ERROR_SYSTEM,
          text("rank {} ({}, pid {}) {}", identity_.self, self.host_name, self.pid, clause),
          {identity_.self}};
}

void ConnectionManager::flush(Time deadline) {
  constexpr int kTickMilliseconds = 1;  // an acknowledgement does not wake poll()
  while (Clock::now() < deadline) {
    std::vector<pollfd> busy;
    for (auto& [member, entry] : links_) {
      if (const auto socket = entry.link.continue_flush()) busy.push_back(*socket);
    }
    if (busy.empty()) return;
    ::poll(busy.data(), busy.size(), kTickMilliseconds);
  }
}

// The reply must precede any data on the socket. The observer gets the connection in the same turn
// of the loop, and so before it can hear of anything that the dialler does next.
Async<> ConnectionManager::serve(Stream& stream, Acceptor::Source source) {
  const Time until = from_now(peer_timeout_);
  const std::string bytes = co_await stream.read_frame(Claim::kMostBytes, until);
  const std::optional<Claim> claim = Claim::decode(bytes, identity_);
  if (!claim) co_return;
  const Purpose& purpose = claim->dialler.purpose;
  if (purpose.flow != 0 && !os::is_spare_descriptor(stream.fd())) co_return;
  if (!purpose.control && claim->replaces != 0) co_return serve_move(stream, *claim);

  RailRoute route;
  if (source && !identity_.is_meeting)
    route = book_.route_of(claim->dialler.member, stream.fd(), false);
  std::optional<os::Mapping> segment = os::Mapping();
  if (!source && !purpose.control) segment = co_await receive_segment(stream, until);
  if (!segment || stream.has_closed() || !admits(*claim)) {
    reply(stream, segment ? ClaimReply::duplicate : ClaimReply::no_segment);
  } else if (const auto acceptance = reply(stream, ClaimReply::accepted)) {
    if (claim->is_plain) stream.tls.reset();
    on_accepted({claim->dialler, claim->id, !source, false, std::move(stream), route,
                 std::move(*segment), *acceptance},
                source);
  }
}

void ConnectionManager::serve_move(Stream& stream, const Claim& claim) {
  if (stream.has_closed()) return;
  const MemberId member = claim.dialler.member;
  adopt_if_accepted(member, claim.replaces, claim.acceptance);
  SocketKeeper* keeper = failover_.find(member, claim.replaces);
  ClaimReply answer = awaits_reply_from(member) ? ClaimReply::duplicate : ClaimReply::unknown;
  if (keeper != nullptr) answer = keeper->consider(stream);
  reply(stream, answer);
  if (answer != ClaimReply::accepted) return;
  if (claim.is_plain) stream.tls.reset();
  keeper->take(std::move(stream));
}

bool ConnectionManager::awaits_reply_from(MemberId member) const {
  return std::ranges::any_of(dials_, [member](const auto& entry) {
    return entry.first.member == member && entry.second.dial.has_claim_outstanding();
  });
}

// The member wants to move a connection whose acceptance never reached this rank, and has sent that
// reply again. It is the next record of the connection's TLS session, so it must be read first.
void ConnectionManager::adopt_if_accepted(MemberId member, ConnectionId id,
                                          const std::string& acceptance) {
  auto unanswered = unanswered_.extract({member, id});
  if (!unanswered) return;
  Established& connection = unanswered.mapped();
  std::unique_ptr<Tls>& tls = connection.stream.tls;
  if ((tls ? tls->unseal(acceptance) : acceptance) != serialize(ClaimReply::accepted)) return;
  if (identity_.is_plain(member, connection.target.purpose, book_)) tls.reset();
  log(CONVOKE_LOG_DEBUG, "rank {} takes up a connection whose acceptance by rank {} was lost",
      identity_.self, member);
  adopt(std::move(connection));
}

void ConnectionManager::on_out_of_descriptors(std::string message) {
  observer_->on_out_of_descriptors(std::move(message));
}

bool ConnectionManager::admits(const Claim& claim) const {
  const Target& target = claim.dialler;
  // When both ends claim a connection at once, the lower member's claim wins.
  const auto own = dials_.find(target);
  if (own != dials_.end() && own->second.dial.has_claim_outstanding() &&
      identity_.self < target.member) {
    return false;
  }
  if (target.purpose.is_further_path()) return admits_path(target);
  if (!target.purpose.control) {
    return !lanes_.contains(target) && observer_->has_room_for(target.purpose.group);
  }
  // A claim that replaces the present link comes from a member that has seen it fail. One that
  // replaces an earlier link is stale, unless the present one is not responding: the member may
  // never have heard that it was accepted.
  return !host_responds(target.member) || claim.replaces == last_link_id(target.member);
}

void ConnectionManager::on_accepted(Established connection, Acceptor::Source source) {
  const auto [member, purpose] = connection.target;
  if (purpose.is_further_path() || identity_.is_meeting) return adopt(std::move(connection));
  if (source) {
    book_.note_dialled_from(*source);
  } else {
    book_.note_reached(member, LocalRoute());
  }
  adopt(std::move(connection));

  // A refusal suggests that a member has died only on a route that has led to it before. So when a
  // member dials first, this rank looks for a route back.
  if (!purpose.control || book_.has_proven_route(member) || probes_.contains(member)) return;
  probes_.try_emplace(member, context(), Target{member}, DialOptions{peer_timeout_})
      .first->second.task = loop_.spawn(probe(member, source));
}

void ConnectionManager::start_dial(const Target& target, std::optional<RailRoute> only_route) {
  DialOptions options = {.timeout = peer_timeout_,
                         .replaces = target.purpose.control ? last_link_id(target.member) : 0,
                         .only_route = std::move(only_route),
                         .has_seen_fin = closed_by_peer_.contains(target.member)};
  // A further flow can simply be dropped, since it carries no payload until the dialler has
  // written.
  if (!target.purpose.control && target.purpose.flow == 0) {
    options.on_reply_lost = [this](Established connection) {
      unanswered_.emplace(std::pair(connection.target.member, connection.id),
                          std::move(connection));
    };
  }
  const auto [entry, is_new] = dials_.try_emplace(target, context(), target, std::move(options));
  if (is_new) entry->second.task = loop_.spawn(finish_dial(target));
}

Async<> ConnectionManager::finish_dial(Target target) {
  Dial& dial = dials_.at(target).dial;
  std::optional<Established> connection = co_await dial.run();
  if (connection) co_return adopt(std::move(*connection));

  DialFailure failure = dial.failure();
  dials_.erase(target);
  log(CONVOKE_LOG_DEBUG, "rank {} cannot dial rank {}: {}", identity_.self, target.member,
      failure.attempts);
  if (target.purpose.is_further_path()) co_return report_failed_path(target);
  if (target.purpose.control) link_failures_[target.member] = failure;
  observer_->on_dial_failed(target.member, target.purpose, std::move(failure));
}

Async<> ConnectionManager::probe(MemberId member, Acceptor::Source source) {
  co_await probes_.at(member).dial.probe(source);
  probes_.erase(member);
}

void ConnectionManager::adopt(Established connection) {
  const Target target = connection.target;
  if (target.purpose.control) return adopt_link(std::move(connection));
  dials_.erase(target);
  std::erase_if(unanswered_, [&](const auto& entry) { return entry.second.target == target; });
  if (target.purpose.is_further_path()) return adopt_path(std::move(connection));
  lanes_.insert(target);
  observer_->on_connected(target.member, target.purpose, make_lane(std::move(connection)));
}

}  // namespace convoke::network
