// Tells a rank with another secret or release why it cannot join. Such a rank looks under other
// keys, never sees the announcement, and would only time out. So a coordinator also posts a public
// announcement under a fixed key, and answers each complaint about that one with a refusal. The
// meeting itself goes on.
#pragma once

#include <deque>

#include "rendezvous/roles.hpp"

namespace convoke::rendezvous {

// The coordinator's side.
class PublicAnnouncement {
 public:
  explicit PublicAnnouncement(const MeetingContext& self) : self_(self) {}

  Async<> post();

  // Returns a clause about the rank that it has refused, or "" if there was no complaint.
  Async<std::string> answer_complaint();

  Async<> withdraw();

 private:
  const MeetingContext& self_;
  std::deque<std::string> ids_;  // the latest last
};

// The side of a participant that finds no announcement.
class Outsider {
 public:
  explicit Outsider(const MeetingContext& self) : self_(self) {}

  // Throws if this rank has been refused. Otherwise it returns a clause about the other meeting
  // that it has found in the store, or "".
  Async<std::string> look();

  Async<> withdraw();

 private:
  const MeetingContext& self_;
  std::optional<Keys> complained_to_;
};

}  // namespace convoke::rendezvous
