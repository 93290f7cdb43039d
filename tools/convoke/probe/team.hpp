// The probe's own collectives. If some hosts cannot reach each other, the library's algorithms
// might need just that pair, so everything then goes through a hub: a rank that all can reach.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "comm.hpp"

namespace convoke::tool::probe {

// All ranks make the same calls.
class Team {
 public:
  Team(convoke_comm* comm, std::optional<int> hub);

  convoke_comm* comm() const { return comm_; }
  int rank() const { return convoke_comm_rank(comm_); }
  int size() const { return convoke_comm_size(comm_); }

  void barrier() const;

  // Rank 0 gets every rank's bytes, end to end. The others get none.
  std::string gather(const std::string& own) const;

  // Gives every rank the bytes of rank 0.
  std::string broadcast(std::string bytes) const;

 private:
  void send(const std::string& bytes, int to) const;
  std::string receive(int from) const;
  std::string hand_over(std::string bytes, int from, int to) const;

  convoke_comm* comm_;
  std::optional<int> hub_;
  Comm messages_{nullptr,
                 // For the hub's messages, which must not mix with timed ones.
                 convoke_comm_destroy};
};

}  // namespace convoke::tool::probe
