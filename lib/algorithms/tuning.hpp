// The prices that decide each call's algorithm and window. At creation every rank takes the first
// rank's, so ranks whose builds are tuned differently still choose alike. The cluster file's
// latencies and speeds then replace `round` and `link_byte`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace convoke {

inline constexpr int64_t kNanosecond = 1000;
inline constexpr int64_t kMicrosecond = 1000 * kNanosecond;

// What each term of Work (work.hpp) costs on one class of link, in picoseconds.
struct Prices {
  int64_t round = 0;
  int64_t exchange = 0;
  int64_t common_exchange = 0;  // on top of `exchange`, unless there is one busy rank
  int64_t message = 0;          // at each end
  int64_t byte = 0;             // at each end
  int64_t repeated_byte = 0;    // in place of `byte`
  int64_t contended_byte = 0;   // on top of `byte`
  int64_t unshared_byte = 0;    // on top of `byte`
  int64_t staged_byte = 0;
  int64_t link_byte = 0;  // on a link that several ranks share; it overlaps their other work
  int64_t turns = 1;      // how many ranks share a CPU, each paying these prices in turn

  // The fewest bytes to keep in flight, however short the round trip. They cover for a late rank.
  int64_t least_window = 0;
};

constexpr Prices on_link(Prices prices, int64_t round, int64_t link_byte) {
  prices.round = round;
  prices.link_byte = link_byte;
  return prices;
}

struct Tuning {
  // Extra costs where ranks outnumber CPUs and the job uses sockets too: a rank that is waiting for
  // a CPU also holds up the links.
  struct Oversubscription {
    int64_t round = 0;            // added to each round
    int64_t common_exchange = 0;  // every rank's exchanges take time from all the others
  };

  // Between ranks that share memory in one NUMA node.
  Prices cache{
      .round = 300 * kNanosecond,
      .exchange = 30 * kNanosecond,
      .message = 15 * kNanosecond,
      .byte = 80,
      // Makes two ranks split the sum at smaller sizes, where it may be zero copy.
      .unshared_byte = 8,
      .staged_byte = 30,
  };

  // Between NUMA nodes, a cache line takes twice as long, and a node's ranks share 40 GB/s.
  Prices numa = on_link(cache, 600 * kNanosecond, 25);

  // Where all ranks are on one host and outnumber its CPUs. A round is then a context switch. Each
  // exchange starts with cold caches, but most bytes never leave one CPU's cache.
  Prices oversubscribed_host{
      .round = 600 * kNanosecond,
      .exchange = 290 * kNanosecond,
      .message = 15 * kNanosecond,
      .byte = 25,
      .unshared_byte = 12,
      .staged_byte = 10,
  };

  // Between hosts that all offer RDMA. A link carries 100 Gbit/s, and the NIC does the copying.
  Prices rdma{
      .round = 2 * kMicrosecond,
      .exchange = 500 * kNanosecond,
      .message = 100 * kNanosecond,
      .byte = 40,
      .repeated_byte = 40,
      .contended_byte = 10,
      .staged_byte = 30,
      .link_byte = 80,
      .least_window = 2 << 20,
  };

  // Between other hosts, and wherever else memory is not shared. A link carries 25 Gbit/s.
  Prices tcp{
      .round = 6 * kMicrosecond,
      .exchange = 5 * kMicrosecond,
      .message = 100 * kNanosecond,
      .byte = 160,
      .repeated_byte = 160,
      .contended_byte = 40,
      .staged_byte = 30,
      .link_byte = 320,
      .least_window = 4 << 20,
  };

  // Between sites, over TCP. A site's hosts share 10 Gbit/s, with a round trip of 10 ms.
  Prices sites = on_link(tcp, 5000 * kMicrosecond, 800);

  Oversubscription oversubscribed_sockets{5 * kMicrosecond, 0};
  Oversubscription oversubscribed_tier{5 * kMicrosecond, 200 * kNanosecond};
};

std::string encode(const Tuning& tuning);
Tuning decode_tuning(std::string_view bytes);

}  // namespace convoke
