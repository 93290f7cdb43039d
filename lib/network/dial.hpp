// Gets one connection to a member: races its routes, then claims the winner.
//
// Both members may dial at once, and several routes may lead to the member. So after the handshake
// the dialler claims one socket at a time, and the acceptor says whether that is the pair's one
// connection for the purpose.
//
// If that reply is lost, the acceptor may be using a lane's connection that the dialler has not
// adopted. The dialler keeps its end, and the acceptor repeats the reply when it asks to move it.
#pragma once

#include "network/address_book.hpp"
#include "network/control_network.hpp"

namespace convoke::network {

struct Identity {
  // What a member's listener demands.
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
  bool is_meeting = false;  // the job has no key yet, so each listener demands its own
};

struct Target {
  auto operator<=>(const Target&) const = default;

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
  ConnectionId replaces = 0;  // the pair's last control link, or the lane's socket that moves here
  bool is_plain = false;      // TLS ends with the reply
  std::string acceptance;     // of the socket that moves here, if this member accepted it
};

enum class ClaimReply : uint8_t { accepted, duplicate, no_segment, unknown };

// A socket whose claim was accepted.
struct Established {
  Target target;
  ConnectionId id = 0;
  bool is_local = false;
  bool dialled_here = false;
  Stream stream;
  RailRoute route;         // of TCP, after the meeting. A socket that is reset forgets its own.
  os::Mapping segment;     // of a local lane
  std::string acceptance;  // the TLS record that held this member's reply
  bool is_broken = false;  // it failed before that reply came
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
  bool carries_payload = false;          // though the pair might have used RDMA
  bool has_seen_fin = false;             // the member closed its last control link
  std::string acceptance;                // as in Claim
  std::function<bool()> before_claim;    // false calls the dial off
  std::function<void(Established)> on_reply_lost;
};

class Dial {
 public:
  Dial(DialContext context, Target target, DialOptions options);

  // If it gives nothing, see `failure`.
  Async<std::optional<Established>> run();

  // Only finds a route that leads to the member. `likely` comes from a connection that it made.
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
  bool both_allow(convoke_transport transport) const;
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
  Time gone_at_ = kNever;  // a proven route has refused, and the others have until then to connect

  std::optional<Race> race_;
  std::optional<DialFailure> failure_;  // set once trying on is pointless
  bool is_claiming_ = false;
  std::string setback_;  // why the last claim came to nothing
  int refusals_ = 0;
  bool segments_pass_ = true;
  Time congested_since_ = kNever;  // when passing a segment first had to wait

  // A lane keeps off the management network. One that may use RDMA does so only until its other
  // routes have had their time.
  Time management_allowed_from_ = kNever;
};

}  // namespace convoke::network
