// Registered memory that all of a lane's pairs share, so that its size does not grow with the
// number of peers.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "base/aligned_buffer.hpp"
#include "os/shared_memory.hpp"

namespace convoke::verbs {

// Zeroed pages that a fork neither copies nor passes on.
inline os::Mapping pages_for_device(size_t bytes) {
  return os::Mapping::of_segment(os::create_segment(bytes));
}

class Arena {
 public:
  static constexpr size_t kPage = 4096;

  struct GiveBack {
    void operator()(const std::byte* data) const {
      arena->mark(arena->page_of(data), pages, false);
    }

    Arena* arena;
    size_t pages;
  };
  using Lease = std::unique_ptr<std::byte, GiveBack>;

  // It has room for `count` of the largest leases.
  Arena(size_t largest_lease, size_t count)
      : taken_(divide_rounding_up(largest_lease, kPage) * count),
        memory_(pages_for_device(taken_.size() * kPage)) {}

  std::span<std::byte> bytes() const { return {memory_.data(), memory_.size()}; }

  // Null while there is no room.
  Lease take(size_t size) {
    const size_t pages = divide_rounding_up(size, kPage);
    const auto run = std::search_n(taken_.begin(), taken_.end(), pages, false);
    if (run == taken_.end()) return {};
    const size_t first = run - taken_.begin();
    mark(first, pages, true);
    return {memory_.data() + first * kPage, {this, pages}};
  }

 private:
  size_t page_of(const std::byte* data) const { return (data - memory_.data()) / kPage; }
  void mark(size_t first, size_t pages, bool taken) { std::fill_n(&taken_[first], pages, taken); }

  std::vector<uint8_t> taken_;
  os::Mapping memory_;
};

}  // namespace convoke::verbs
