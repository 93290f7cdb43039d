// Times messages between two ranks.
#pragma once

#include <cstddef>
#include <vector>

#include "probe/survey.hpp"

namespace convoke::tool::probe {

class Meter {
 public:
  explicit Meter(convoke_comm* comm);
  Meter(const Meter&) = delete;
  ~Meter();

  // Both ranks call it, and it takes about `seconds`. Only the first rank's answer is complete.
  Link measure(Pair ranks, double seconds);

 private:
  double round_trip(double seconds);  // the median
  double bandwidth(double burst_seconds);

  // The seconds until the peer says that it has received so many bytes.
  double deliver(size_t bytes);

  // Takes and answers the peer's messages until it has finished. Returns the figure that it ends
  // with.
  double serve();
  void finish(double figure);

  convoke_comm* comm_;
  int peer_ = 0;
  std::vector<std::byte> buffer_;
  convoke_registration* registration_ = nullptr;
};

}  // namespace convoke::tool::probe
