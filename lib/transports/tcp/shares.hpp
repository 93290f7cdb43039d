// Decides how much of each large message each rail carries. It does no I/O and reads no clock.
//
// A message is split so that all rails should finish it together, given the rates that they have
// achieved and the bytes that they still hold. A rail has to earn its place in a trial, with
// padding that nobody waits for. One that falls far behind the best is benched until another trial.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>

#include "os/tcp_flow.hpp"
#include "rendezvous/rail_source.hpp"

namespace convoke::tcp {

inline constexpr size_t kTrialBytes = size_t{256} * 1024;

// The payload is cut in the order of the rails. A rail's padding follows its earlier pieces.
struct Split {
  std::array<uint32_t, kMostRails> payload = {};
  std::array<uint32_t, kMostRails> padding = {};
};

// Nothing for a rail that does not exist.
using Flows = std::array<std::optional<os::TcpFlow>, kMostRails>;

using RailSet = std::bitset<kMostRails>;

class Shares {
 public:
  Shares() { rails_[0].state = State::working; }

  // Learns from what the rails have done since the last flows that it was given.
  void learn(const Flows& flows, Time now);

  // Disregards what rail 0 has done since then.
  void forget_first_flow() { rails_[0].flow.reset(); }

  // By the last flows. The `spared` rails get no payload.
  Split split(size_t size, Time now, RailSet spared = {});

  // Whether the rail has yet to deliver some payload, rather than just padding.
  bool holds_payload(size_t rail, const os::TcpFlow& flow) const {
    return flow.backlog > 0 && (rail == 0 || flow.delivered < rails_[rail].payload_end);
  }

 private:
  enum class State : uint8_t { benched, on_trial, working };

  struct Work {
    double rate() const { return bytes / seconds; }

    double bytes = 0;
    double seconds = 0;
  };

  struct Rail {
    bool works() const { return state == State::working && flow && flow->answers; }

    State state = State::benched;
    std::optional<os::TcpFlow> flow;
    Work recent;  // since the last review, or in the trial
    Work record;  // with the older work fading; empty before the first review
    uint64_t trial_start = 0;
    Time next_trial;
    double rest = 0;           // its last, in seconds
    uint64_t payload_end = 0;  // what `delivered` will be after its last piece
  };

  double best_rate() const;
  void review(Time now);
  void judge_trial(Rail& rail, Time now);
  static void bench(Rail& rail, double rate, Time now);
  static size_t trial_bytes_due(Rail& rail, Time now);
  void level(size_t size, RailSet spared, Split& split) const;

  std::array<Rail, kMostRails> rails_;
};

}  // namespace convoke::tcp
