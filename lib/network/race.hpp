// Races routes to a member, staggered as in RFC 8305, until one of them leads to it.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "network/attempt.hpp"

namespace convoke::network {

class Race {
 public:
  enum class Outcome { won, lost, member_gone, other_secret };

  // `on_end` runs once, from the loop, and may destroy the race. `routes` is not empty.
  Race(DialContext context, Target target, std::vector<Route> routes,
       std::function<void(Outcome)> on_end);

  // Once it is won.
  Path take_path() { return winner_->take_path(); }

  // Whether a route has connected, and only the process at its end has yet to answer.
  bool awaits_a_process() const;

  // Each route so far, with what became of it.
  std::string describe_attempts() const;

 private:
  void start_next();
  void on_attempt_ended(size_t index);
  void end(Outcome outcome);

  DialContext context_;
  Target target_;
  std::function<void(Outcome)> on_end_;
  std::deque<Route> untried_;
  std::vector<std::unique_ptr<Attempt>> attempts_;
  Attempt* winner_ = nullptr;
  Timer stagger_;
};

}  // namespace convoke::network
