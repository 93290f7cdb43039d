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

  // Both ranks call these, and only the first rank's result is complete. `measure` takes about
  // `seconds`, or some 150 round trips if that is longer. `ping` measures no bandwidth, and takes a
  // tenth of that.
  Link ping(Pair ranks, double seconds);
  Link measure(Pair ranks, double seconds);

 private:
  // What the peer needs to know to time its own bursts. In seconds.
  struct Timing {
    double burst = 0;
    double round_trip = 0;
  };

  bool is_first(Pair ranks);  // and notes the other rank as the peer
  Link time_pings(Pair ranks, double seconds);
  double bandwidth(Timing timing);

  // Sends this many bytes, and returns the seconds until the peer has acknowledged them.
  double deliver(uint64_t bytes);
  enum class Direction { send, receive };
  void move_bulk(Direction direction, uint64_t bytes);

  // Receives and acknowledges the peer's bursts until it calls `finish`, and returns what it
  // passed.
  template <class Result>
  Result serve();
  template <class Result>
  void finish(Result result);

  convoke_comm* comm_;
  int peer_ = 0;
  std::vector<std::byte> buffer_;
  convoke_registration* registration_ = nullptr;
};

}  // namespace convoke::tool::probe
