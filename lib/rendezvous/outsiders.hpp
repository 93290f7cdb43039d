// A rank with another secret or another release looks under other keys, and so never sees the
// announcement. It would only time out. So a coordinator also posts a public announcement, and
// answers each complaint about that one with a refusal. The meeting itself goes on.
#pragma once

#include <deque>

#include "rendezvous/roles.hpp"

namespace convoke::rendezvous {

// The coordinator's side.
class PublicAnnouncement {
 public:
  explicit PublicAnnouncement(const Attendee& self) : self_(self) {}

  Async<> post();

  // Gives a clause about a rank that it has refused, or "".
  Async<std::string> answer_complaint();

  Async<> withdraw();

 private:
  const Attendee& self_;
  std::deque<std::string> ids_;  // the latest last
};

// The side of a participant that finds no announcement.
class Outsider {
 public:
  explicit Outsider(const Attendee& self) : self_(self) {}

  // Throws a refusal. Otherwise it gives a clause about what else meets in the store, or "".
  Async<std::string> look();

  Async<> withdraw();

 private:
  const Attendee& self_;
  std::optional<Keys> complained_to_;
};

}  // namespace convoke::rendezvous
