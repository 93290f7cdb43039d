// Reports of jobs that no machine here could run.
#pragma once

#include "base/text.hpp"
#include "status/verdict.hpp"

namespace convoke::status {

using namespace std::chrono_literals;

inline network::IpAddress address_of(int host) {
  network::IpAddress address;
  address.bytes[14] = static_cast<uint8_t>(host >> 8);
  address.bytes[15] = static_cast<uint8_t>(host);
  return address;
}

// A ring, over ten seconds. Each rank waits for the one before it for half of its time, and its
// path to the next host is full for a tenth.
inline Report healthy(int hosts, int ranks_each) {
  Report report{"train"};
  const int size = hosts * ranks_each;
  for (int rank = 0; rank < size; ++rank) {
    const int host = rank / ranks_each;
    const int next = (host + 1) % hosts;
    const PathSample path{.interface = "eth0",
                          .own_address = address_of(host),
                          .peer_address = address_of(next),
                          .peer = next * ranks_each,
                          .counters = {.bytes = 100'000'000, .segments = 70'000, .backlogged = 1s}};
    const Sample sample{.span = 10s,
                        .calls = 100,
                        .in_calls = 6s,
                        .waiting = 5s,
                        .waited_for = {{(rank + size - 1) % size, 5s}},
                        .paths = {path},
                        .call = "allreduce #100 (float32 sum, 8 elements)"};
    report.ranks.push_back({text("node-{}", host), 1000 + rank, CONVOKE_RANK_RUNNING, sample});
  }
  return report;
}

inline Sample& sample_of(Report& report, int rank) { return report.ranks.at(rank).sample.value(); }

inline void make_late(Report& report, int rank, Duration in_calls = 500ms) {
  sample_of(report, rank).in_calls = in_calls;
  sample_of(report, rank).waiting = in_calls / 2;
}

}  // namespace convoke::status
