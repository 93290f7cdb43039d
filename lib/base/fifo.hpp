#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace convoke {

// A queue whose items lie side by side. Unlike std::deque, it allocates nothing once it has grown.
template <class Item>
class Fifo {
 public:
  bool empty() const { return items_.empty(); }
  size_t size() const { return items_.size() - first_; }
  Item& front() { return items_[first_]; }
  std::span<const Item> items() const { return std::span(items_).subspan(first_); }

  void push(Item item) { items_.push_back(std::move(item)); }

  void pop(size_t count) {
    first_ += count;
    // Waiting for half keeps the cost of erasing constant for each item.
    if (2 * first_ < items_.size()) return;
    items_.erase(items_.begin(), items_.begin() + static_cast<ptrdiff_t>(first_));
    first_ = 0;
  }

  void clear() { pop(size()); }

 private:
  std::vector<Item> items_;
  size_t first_ = 0;
};

}  // namespace convoke
