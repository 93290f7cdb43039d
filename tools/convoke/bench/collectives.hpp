// What the benchmark knows about each collective.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "convoke.h"

namespace convoke::tool {

struct Arguments {
  convoke_comm* comm;
  void* send;
  void* recv;
  size_t count;
  const size_t* counts;  // `count` for every rank: the `v` forms are timed on even blocks
  convoke_dtype dtype;
  convoke_op op;
  int root;
  const convoke_options* options;
};

// Whose input a block of the result comes from.
enum class Source { nobody, root, rank_of_block, all_reduced, prefix_reduced };

enum Trait : unsigned {
  kSendsBlocks = 1,     // `send` has a block for each rank
  kReceivesBlocks = 2,  // `recv` has a block from each rank
  kOnlyRootReceives = 4,
  kOnlyInPlace = 8,
  kNeverInPlace = 16,
};

struct Collective {
  std::string_view name;
  Source source;
  unsigned traits;
  double (*bus_factor)(double ranks);  // bytes over the busiest link, for each byte of the buffer
  convoke_status (*call)(const Arguments&);

  bool has(Trait trait) const { return (traits & trait) != 0; }
  bool reduces() const { return source == Source::all_reduced || source == Source::prefix_reduced; }
  bool is_rooted() const { return source == Source::root || has(kOnlyRootReceives); }
};

std::span<const Collective> collectives();
const Collective& find_collective(std::string_view name);

}  // namespace convoke::tool
