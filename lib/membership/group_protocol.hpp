// An open group with the protocols that run in it. It passes each message to the one concerned.
#pragma once

#include "membership/lane_connector.hpp"
#include "membership/recovery.hpp"

namespace convoke::membership {

struct GroupProtocol : OpenGroup {
  using OpenGroup::OpenGroup;

  void on_presence(int rank, Time since);
  void on_closed_by(int rank, const Activity& activity);
  void on_announcement(const Announcement& announcement);
  void on_message(MemberId sender, const Message& message);

  // The group is closing: others must not wait for this member to lead anything.
  void resign();

  Diagnosis diagnosis{*this};
  LaneConnector connector{*this, diagnosis};
  Recovery recovery{*this};
};

}  // namespace convoke::membership
