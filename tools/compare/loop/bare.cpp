// The same collectives with no library: fixed loops over shared memory, which check no argument and
// handle no failure. `convoke run` starts the ranks.
//
// With BARE_FLOOR set, a rank also writes into its peers' allocated buffers, so no copy is left.
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>

#include "library.hpp"
#include "shared_file.hpp"

namespace library {
namespace {

constexpr int kMostRanks = 16;
constexpr size_t kTile = 32 * 1024 / sizeof(float);
constexpr size_t kLargestOneShot = 8 * 1024 / sizeof(float);  // of all the other ranks together
constexpr uint64_t kSlots = 5;
constexpr size_t kArena = size_t{1} << 30;  // floats for each rank, untouched unless it allocates

struct alignas(128) Slot {
  // A small payload shares the flag's cache line.
  float* payload(size_t count) { return count <= small.size() ? small.data() : large.data(); }

  std::atomic<uint64_t> number;  // of the tile that it holds
  std::array<float, 14> small;
  alignas(128) std::array<float, kTile> large;
};

struct alignas(128) Flag {
  std::atomic<uint64_t> number;
};

struct Rank {
  // by receiver; its own index holds what all peers read
  std::array<std::array<Slot, kSlots>, kMostRanks> to;
  Flag summed;
  Flag done;
};

int rank = 0;
int size = 0;
bool oversubscribed = false;
bool writes_to_peers = false;
float* arenas = nullptr;
Rank* ranks = nullptr;
uint64_t tiles_done = 0;

float* arena(int of) { return arenas + of * kArena; }
Slot& slot(int from, int to, uint64_t number) { return ranks[from].to[to][number % kSlots]; }
void raise(std::atomic<uint64_t>& flag, uint64_t to) { flag.store(to, std::memory_order_release); }

void await(const std::atomic<uint64_t>& flag, uint64_t number) {
  while (flag.load(std::memory_order_acquire) < number) {
    if (oversubscribed) sched_yield();
  }
}

void for_each_peer(auto visit) {
  for (int peer = rank + 1; peer < size; ++peer) visit(peer);
  for (int peer = 0; peer < rank; ++peer) visit(peer);
}

void barrier() {
  raise(ranks[rank].done.number, ++tiles_done);
  for_each_peer([](int peer) { await(ranks[peer].done.number, tiles_done); });
}

struct Tile {
  uint64_t number;
  size_t at;
  size_t count;
};

void put(int to, Tile tile, const float* data) {
  Slot& out = slot(rank, to, tile.number);
  std::copy_n(data, tile.count, out.payload(tile.count));
  raise(out.number, tile.number);
}

float* get(int from, int to, Tile tile) {
  Slot& in = slot(from, to, tile.number);
  await(in.number, tile.number);
  return in.payload(tile.count);
}

// Runs each stage one tile behind the last. Where every rank hears from every other, that also
// keeps a slot from being filled again too soon.
void pipeline(size_t count, auto... stages) {
  const size_t tiles = std::max<size_t>((count + kTile - 1) / kTile, 1);
  for (size_t tick = 0; tick + 1 < tiles + sizeof...(stages); ++tick) {
    size_t index = tick;
    const auto run = [&](auto stage) {
      const size_t at = index * kTile;
      if (index < tiles) stage(Tile{tiles_done + index + 1, at, std::min(kTile, count - at)});
      --index;
    };
    (run(stages), ...);
  }
  tiles_done += tiles;
}

void sum(float* out, size_t count, const float* own, auto of_peer) {
  for_each_peer([&](int peer) {
    const float* other = of_peer(peer);
    for (size_t i = 0; i < count; ++i) out[i] = own[i] + other[i];
    own = out;
  });
}

// An allreduce's parts. Each is whole cache lines, so the last may be short.
struct Parts {
  explicit Parts(size_t count) : total(count), length((count + 16 * size - 1) / (16 * size) * 16) {}

  Tile of(int owner, Tile tile) const {
    const size_t at = std::min(owner * length + tile.at, total);
    return {tile.number, at, std::min(tile.count, total - at)};
  }

  size_t total;
  size_t length;
};

// The owner of a part sums straight out of its peers' slots, and writes the sum back into one.
void two_shot(float* values, Parts parts) {
  const auto home = [&](int owner, Tile part) {
    return slot((owner + 1) % size, owner, part.number).payload(part.count);
  };
  pipeline(
      parts.length,
      [&](Tile tile) {
        for_each_peer([&](int to) { put(to, parts.of(to, tile), values + parts.of(to, tile).at); });
      },
      [&](Tile tile) {
        const Tile part = parts.of(rank, tile);
        float* own = values + part.at;
        sum(own, part.count, own, [&](int peer) { return get(peer, rank, part); });
        std::copy_n(own, part.count, home(rank, part));
        raise(ranks[rank].summed.number, tile.number);
      },
      [&](Tile tile) {
        for_each_peer([&](int owner) {
          const Tile part = parts.of(owner, tile);
          await(ranks[owner].summed.number, tile.number);
          std::copy_n(home(owner, part), part.count, values + part.at);
        });
      });
}

// Each piece is copied to the peers while it is still in the first-level cache.
void sum_for_all(size_t first, size_t count) {
  constexpr size_t kPiece = 2048 / sizeof(float);
  for (size_t at = first; at < first + count; at += kPiece) {
    const size_t piece = std::min(kPiece, first + count - at);
    float* own = arena(rank) + at;
    sum(own, piece, own, [at](int peer) { return arena(peer) + at; });
    for_each_peer([&](int to) { std::copy_n(own, piece, arena(to) + at); });
  }
}

void two_shot_in_arenas(Parts parts) {
  float* values = arena(rank);
  barrier();
  pipeline(
      parts.length,
      [&](Tile tile) {
        const auto [number, at, count] = parts.of(rank, tile);
        if (writes_to_peers) return sum_for_all(at, count);
        sum(values + at, count, values + at, [&, at = at](int peer) { return arena(peer) + at; });
        raise(ranks[rank].summed.number, number);
      },
      [&](Tile tile) {
        if (writes_to_peers) return;
        for_each_peer([&](int owner) {
          const Tile part = parts.of(owner, tile);
          await(ranks[owner].summed.number, tile.number);
          std::copy_n(arena(owner) + part.at, part.count, values + part.at);
        });
      });
  barrier();
}

void put_blocks(const float* send, size_t block, Tile tile) {
  for_each_peer([&](int to) { put(to, tile, send + to * block + tile.at); });
}

}  // namespace

Place start() {
  rank = std::stoi(std::getenv("CONVOKE_RANK"));
  size = std::stoi(std::getenv("CONVOKE_SIZE"));
  if (size > kMostRanks) throw std::runtime_error("the bare loop takes 16 ranks at most");
  oversubscribed = std::getenv("BARE_OVERSUBSCRIBED") != nullptr;
  writes_to_peers = std::getenv("BARE_FLOOR") != nullptr;

  const SharedFile file("-slots", size * (sizeof(Rank) + kArena * sizeof(float)));
  arenas = static_cast<float*>(file.memory());
  ranks = reinterpret_cast<Rank*>(arena(size));
  barrier();
  return {rank, size};
}

void stop() {}

// In huge pages where the kernel allows, as Convoke's buffers are.
float* allocate(size_t count) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE
  for (size_t at = 0; at < count; at += SharedFile::kHugePage / sizeof(float)) {
    arena(rank)[at] = 0;
    madvise(arena(rank) + at, SharedFile::kHugePage, kCollapse);
  }
  return arena(rank);
}

void allreduce_sum(std::span<float> values) {
  float* data = values.data();
  if (values.size() * (size - 1) > kLargestOneShot) {
    const Parts parts(values.size());
    return data == arena(rank) ? two_shot_in_arenas(parts) : two_shot(data, parts);
  }
  const Tile all{++tiles_done, 0, values.size()};
  put(rank, all, data);
  sum(data, all.count, data, [&](int peer) { return get(peer, peer, all); });
}

void reduce_scatter_sum(std::span<const float> send, std::span<float> recv) {
  pipeline(
      recv.size(), [&](Tile tile) { put_blocks(send.data(), recv.size(), tile); },
      [&](Tile tile) {
        sum(&recv[tile.at], tile.count, &send[rank * recv.size() + tile.at],
            [&](int peer) { return get(peer, rank, tile); });
      });
}

void allgather(std::span<const float> send, std::span<float> recv) {
  pipeline(
      send.size(),
      [&](Tile tile) {
        put(rank, tile, &send[tile.at]);
        std::copy_n(&send[tile.at], tile.count, &recv[rank * send.size() + tile.at]);
      },
      [&](Tile tile) {
        for_each_peer([&](int peer) {
          std::copy_n(get(peer, peer, tile), tile.count, &recv[peer * send.size() + tile.at]);
        });
      });
}

void alltoall(std::span<const float> send, std::span<float> recv) {
  const size_t block = send.size() / size;
  pipeline(
      block,
      [&](Tile tile) {
        put_blocks(send.data(), block, tile);
        std::copy_n(&send[rank * block + tile.at], tile.count, &recv[rank * block + tile.at]);
      },
      [&](Tile tile) {
        for_each_peer([&](int peer) {
          std::copy_n(get(peer, rank, tile), tile.count, &recv[peer * block + tile.at]);
        });
      });
}

// A root receives nothing, so it must check that its peers have read a slot before it fills it
// again.
void broadcast(std::span<float> values, int root) {
  static std::array<uint64_t, kMostRanks> known_done = {};
  pipeline(values.size(), [&](Tile tile) {
    if (rank == root) {
      for_each_peer([&](int peer) {
        if (known_done[peer] + kSlots >= tile.number) return;
        await(ranks[peer].done.number, tile.number - kSlots);
        known_done[peer] = ranks[peer].done.number;
      });
      put(rank, tile, &values[tile.at]);
    } else {
      std::copy_n(get(root, root, tile), tile.count, &values[tile.at]);
    }
    raise(ranks[rank].done.number, tile.number);
  });
}

void allreduce_max(std::span<double> values) {
  barrier();
  const Tile all{++tiles_done, 0, 2 * values.size()};
  put(rank, all, reinterpret_cast<float*>(values.data()));
  for_each_peer([&](int peer) {
    const float* other = get(peer, peer, all);
    for (double& value : values) {
      double candidate = 0;
      std::memcpy(&candidate, std::exchange(other, other + 2), sizeof candidate);
      value = std::max(value, candidate);
    }
  });
  barrier();
}

}  // namespace library
