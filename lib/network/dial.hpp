// Gets one connection to a member: races its routes, then claims the winner.
//
// Both members may dial at once, and several routes may lead to the member, but the pair must end
// up with one connection for each purpose. So after the handshake the dialler sends a claim on one
// socket at a time, and the acceptor replies whether that socket is the one.
//
// If an accepting reply is lost, the acceptor may start to use a lane's connection that the dialler
// has not adopted. So the dialler keeps its end. The acceptor's failover then moves the stream to a
// new connection, and repeats the reply in that claim.
#pragma once

#include "network/address_book.hpp"
#include "network/control_network.hpp"

namespace convoke::network {

struct Identity {
  // What the handshake with a member's listener must present.
  Credentials credentials_of(MemberId member, const AddressBook& book) const;

  // Whether a connection with the member goes on without TLS once it is claimed.
  bool is_plain(MemberId member, Purpose purpose, const AddressBook& book) const {
    return book.shares_host(member) || (!purpose.control && !encrypts_lanes);
  }

  uint64_t job = 0;
  MemberId self = 0;
  int size = 0;
  std::string key;
  bool encrypts_lanes = true;
  bool is_meeting = false;  // the job has no key yet, so each listener has its own
};

struct Target {
  auto operator<=>(const Target&) const = default;

  // The lane's first connection, if this is one of its further rails or flows.
  Target lane() const { return {member, {purpose.control, purpose.group, purpose.lane}}; }

  MemberId member = 0;
  Purpose purpose;
};

struct Claim {
  static constexpr size_t kMostBytes = 64 + Tls::kLargestRecord;

  // Nothing, unless it is whole, comes from another member and names a connection that can exist.
  static std::optional<Claim> decode(std::string_view bytes, const Identity& acceptor);

  void fields(auto& io) {
    auto& [control, group, lane, rail, flow] = dialler.purpose;
    io(dialler.member, control, group, lane, rail, flow, id, replaces, is_plain, acceptance);
  }

  Target dialler;
  ConnectionId id = 0;
  ConnectionId replaces = 0;  // the pair's last control link, or the lane socket to move here
  bool is_plain = false;      // both ends drop TLS after the reply
  std::string acceptance;     // if the dialler had accepted the socket to move: its reply then
};

enum class ClaimReply : uint8_t { accepted, duplicate, no_segment, unknown };

// A socket whose claim was accepted.
struct Established {
  Target target;
  ConnectionId id = 0;
  bool is_local = false;
  bool dialled_here = false;
  Stream stream;
  RailRoute route;         // of TCP, after the meeting; a socket that is reset no longer tells it
  os::Mapping segment;     // of a local lane
  std::string acceptance;  // the TLS record that held this member's reply
  bool is_broken = false;  // it failed before the reply to this member's claim came
};

struct DialContext {
  EventLoop& loop;
  const Identity& identity;
  AddressBook& book;
};

struct DialOptions {
  Duration timeout{};
  ConnectionId replaces = 0;  // as in Claim
  std::optional<RailRoute> only_route;
  Duration connect_timeout = kForever;
  std::optional<IpAddress> last_resort;  // tried after the others
  bool carries_payload = false;          // even if the pair could use RDMA
  bool has_seen_fin = false;             // the member closed its last control link
  std::string acceptance;                // as in Claim
  std::function<bool()> before_claim;    // returning false cancels the dial
  std::function<void(Established)> on_reply_lost;
};

class Dial {
 public:
  Dial(DialContext context, Target target, DialOptions options);

  // If it returns nothing, `failure` says why.
  Async<std::optional<Established>> run();

  // Finds a route to the member, and claims nothing. `likely` is the address from which it dialled.
  Async<> probe(std::optional<IpAddress> likely);

  bool has_claim_outstanding() const { return is_claiming_; }

  // What has been tried so far, and the setting that might help.
  DialFailure failure() const;

 private:
  Async<Attempt*> race();
  Attempt* judge(Attempt& attempt);
  Async<std::optional<Established>> claim(Stream socket, bool is_local);
  Async<bool> await_reply(Stream& stream, bool may_stall);
  bool pass_segment(int socket, os::Mapping& segment);
  bool has_expired();
  bool may_yet_be_reached() const;
  void give_up(DialFailure failure, std::string_view cure);
  bool moves_a_socket() const { return !target_.purpose.control && options_.replaces != 0; }

  std::vector<Route> routes();
  std::vector<Route> tcp_routes();
  std::string prepare(const Endpoint& endpoint, int socket) const;
  TransportSet shared_transports() const;  // those that both ends allow
  bool may_use_local_socket() const;
  bool may_use_rdma() const;
  bool may_use_tcp() const;
  std::string advice() const;

  DialContext context_;
  const Target target_;
  const DialOptions options_;
  const Duration timeout_ = options_.timeout;
  Time deadline_ = from_now(timeout_);
  Time race_began_;
  Time gone_at_ = kNever;  // a proven route has refused; the others have until then to connect

  std::optional<Race> race_;
  std::optional<DialFailure> failure_;  // set once it is pointless to go on
  bool is_claiming_ = false;
  std::string last_error_;  // why the last claim failed
  int refusals_ = 0;
  bool segments_pass_ = true;
  Time congested_since_ = kNever;  // when passing a segment first had to wait

  // A lane stays off the management network. If it may use RDMA, it may set that up over the
  // management network from this time on, once its other routes have had their chance.
  Time management_allowed_from_ = kNever;
};

}  // namespace convoke::network
