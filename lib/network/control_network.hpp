// What the control plane's protocols need from the network. A simulation provides it in the tests.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/time.hpp"
#include "network/connection.hpp"
#include "network/member.hpp"

namespace convoke {

// Names one connection between two members.
struct Purpose {
  auto operator<=>(const Purpose&) const = default;  // NOLINT(modernize-use-nullptr)

  bool is_further_path() const { return rail != 0 || flow != 0; }

  bool control = true;  // the control link; otherwise a group's lane
  GroupId group = 0;
  LaneId lane = LaneId::collectives;

  // A lane's further connections are the network's own business: the protocol always sees 0 in
  // these.
  uint8_t rail = 0;
  uint8_t flow = 0;  // 0 for a rail's first. The dialler numbers the others as it likes
};

// Both ends know a connection by the same random number.
using ConnectionId = uint64_t;

// A request about a lane's socket, to the control thread at its other end.
struct SocketRequest {
  ConnectionId socket = 0;
  // True: buffer all that the sender writes; false: wake the lane to read it.
  bool is_closing = false;
  uint32_t attempt = 0;
};

// Why a dial gave no connection.
struct DialFailure {
  // Set if an address that has led to this member before (its local socket, if it shares this host)
  // now refuses or leads to another process, and no other address responds. Silence never counts,
  // nor does an untried address. A firewall can make a living member look the same.
  bool member_gone = false;
  std::string attempts;  // each address with its error, and the setting that might help
  bool has_other_key = false;
  bool is_own_fault = false;    // this rank is out of descriptors
  bool is_unreachable = false;  // no address accepted or refused a connection
  bool was_slow = false;        // more time might have brought an answer
};

// No method calls back before it returns.
class ControlNetwork {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;

    // `connection` is empty for a control link, which the network keeps.
    virtual void on_connected(MemberId member, Purpose purpose, Connection connection) = 0;
    virtual void on_dial_failed(MemberId member, Purpose purpose, DialFailure failure) = 0;
    virtual void on_frame(MemberId member, std::string_view frame) = 0;
    virtual void on_link_closed(MemberId member) = 0;

    // False while too many connections wait for groups that are not open here. The dialler retries.
    virtual bool has_room_for(GroupId group) const = 0;

    // A connection has come, and this rank has no descriptor to accept it with.
    virtual void on_out_of_descriptors(std::string message) = 0;

    // A lane's socket could not be moved to a new connection. `reason` is a clause.
    virtual void on_unreachable(MemberId /*member*/, GroupId /*group*/,
                                const std::string& /*reason*/) {}

    // Sends the request to the member's `on_request`, over the control graph. It may be lost.
    virtual void relay(MemberId /*member*/, const SocketRequest& /*request*/) {}
  };

  virtual ~ControlNetwork() = default;

  virtual Time now() const = 0;

  // Races the member's addresses, unless that connection exists or is being dialled. It ends in
  // on_connected or on_dial_failed, but silent addresses may hold it up for the peer timeout. When
  // both ends dial, they get the same single connection.
  virtual void dial(MemberId member, Purpose purpose) = 0;

  // Frames on a control link arrive whole and in order. Without a link, they are dropped. If a link
  // stalls or is reset, the network dials again and meanwhile reports nothing. on_link_closed
  // follows once the member has either refused or accepted the new link.
  virtual void send(MemberId member, std::string frame) = 0;

  // Whether the member's kernel has acknowledged what was sent on the control link, which tells a
  // stopped process from an unreachable host.
  virtual bool host_responds(MemberId member) const = 0;

  // Whether the member ran on this host, and this host's kernel says that it has ended.
  virtual bool has_witnessed_end_of(MemberId member) const = 0;

  // The members that run on this host, in ascending order.
  virtual std::vector<MemberId> members_on_host() const = 0;

  // Forgets the group's connections and dials. What its lanes have sent is still delivered.
  virtual void forget(GroupId group) = 0;

  // A lane's socket fails over, and has its last bytes delivered after it closes, only while its
  // peer is present and its group has not failed.
  virtual void set_present(MemberId /*member*/, bool /*is_present*/) {}
  virtual void on_group_failed(GroupId /*group*/) {}

  virtual void on_request(MemberId /*member*/, const SocketRequest& /*request*/) {}
};

}  // namespace convoke
