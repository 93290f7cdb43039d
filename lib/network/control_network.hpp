// What the control plane's protocols need from the network. A simulation provides it in the tests.
#pragma once

#include <string>
#include <string_view>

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

  // The network keeps a lane's further connections from the protocol.
  uint8_t rail = 0;
  uint8_t flow = 0;  // 0 for a rail's first. The dialler numbers the others as it likes
};

// Why a dial gave no connection.
struct DialFailure {
  // An address that has led to this member before (its local socket, if it shares this host) now
  // refuses, or leads to another process. Silence never counts, nor does an untried address.
  bool member_gone = false;
  std::string attempts;  // each address with its error, and the setting that might help
  bool has_other_key = false;
  bool is_own_fault = false;  // this rank is out of descriptors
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

    // Someone has dialled, and this rank has no descriptor to answer with.
    virtual void on_out_of_descriptors(std::string message) = 0;

    // Payload for the group would cross the management network. The failure is this rank's.
    virtual void on_rerouted(GroupId /*group*/, const Error& /*error*/) {}
  };

  virtual ~ControlNetwork() = default;

  virtual Time now() const = 0;

  // Races the member's addresses, unless that connection exists or is being dialled. It ends in
  // on_connected or on_dial_failed, but silent addresses may hold it up for the peer timeout. When
  // both ends dial, they get the same single connection.
  virtual void dial(MemberId member, Purpose purpose) = 0;

  // Frames on a control link arrive whole and in order. Without a link, they are dropped.
  virtual void send(MemberId member, std::string frame) = 0;

  // Whether the member's kernel has acknowledged what was sent on the control link, which tells a
  // stopped process from an unreachable host.
  virtual bool host_responds(MemberId member) const = 0;

  // Forgets the group's connections and dials.
  virtual void forget(GroupId group) = 0;
};

}  // namespace convoke
