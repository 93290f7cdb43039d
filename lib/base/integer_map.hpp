#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace convoke {

// A hash table with linear probing. A lookup in a large one misses the cache once, where
// std::unordered_map misses it three or four times, and it allocates only to grow. UINT64_MAX is no
// key. Adding or erasing a key moves other values.
template <class Value>
class IntegerMap {
 public:
  bool empty() const { return size_ == 0; }

  // Null if the key is absent.
  Value* find(uint64_t key) {
    if (empty()) return nullptr;
    Cell& cell = cells_[place_of(key)];
    return cell.key == key ? &cell.value : nullptr;
  }

  Value& operator[](uint64_t key) {
    if (2 * size_ >= cells_.size()) grow();
    Cell& cell = cells_[place_of(key)];
    if (std::exchange(cell.key, key) == kFree) ++size_;
    return cell.value;
  }

  // The key must be present. Later keys move up, so that no search stops short at the gap.
  void erase(uint64_t key) {
    size_t gap = place_of(key);
    for (size_t at = wrap(gap + 1); cells_[at].key != kFree; at = wrap(at + 1)) {
      if (wrap(at - home_of(cells_[at].key)) < wrap(at - gap)) continue;
      cells_[std::exchange(gap, at)] = std::move(cells_[at]);
    }
    cells_[gap] = {};
    --size_;
  }

 private:
  static constexpr uint64_t kFree = UINT64_MAX;
  static constexpr size_t kFewestCells = 8;

  struct Cell {
    uint64_t key = kFree;
    Value value = {};
  };

  size_t wrap(size_t place) const { return place & (cells_.size() - 1); }

  // Two rounds, since after one multiplication some strides of keys still cluster.
  size_t home_of(uint64_t key) const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    key *= kGoldenRatio;
    return (key ^ (key >> 32)) * kGoldenRatio >> (64 - std::countr_zero(cells_.size()));
  }

  // The key's cell, or the free one where it belongs.
  size_t place_of(uint64_t key) const {
    size_t at = home_of(key);
    while (cells_[at].key != key && cells_[at].key != kFree) at = wrap(at + 1);
    return at;
  }

  void grow() {
    std::vector<Cell> cells(std::max(kFewestCells, 2 * cells_.size()));
    cells.swap(cells_);
    for (Cell& cell : cells) {
      if (cell.key != kFree) cells_[place_of(cell.key)] = std::move(cell);
    }
  }

  std::vector<Cell> cells_;  // a power of two, and at most half are in use
  size_t size_ = 0;
};

}  // namespace convoke
