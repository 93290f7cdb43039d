// Rank 0 sends each of its floats to rank 1 under a tag of its own, in order.
#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

#include "library.hpp"
#include "workloads.hpp"

namespace workloads {

// Words in `name` give the order of the receives: "reversed", "shuffled" or neither. They are all
// made after the sends, or with "posted", all before.
class TaggedMessages {
 public:
  TaggedMessages(const Setting& setting, std::string_view name)
      : sends_(setting.place.rank == 0), values_(setting.send), tags_(values_.size()) {
    const auto has = [&](std::string_view word) { return name.find(word) != name.npos; };
    goes_first_ = sends_ != has("posted");
    std::iota(tags_.begin(), tags_.end(), 0);
    if (!sends_ && has("reversed")) std::ranges::reverse(tags_);
    if (!sends_ && has("shuffled")) std::ranges::shuffle(tags_, std::mt19937());
  }

  void fill() {
    for (const int tag : tags_) values_[tag] = sends_ ? static_cast<float>(tag) : -1;
  }

  void call() {
    if (!goes_first_) library::agreed_max(0);
    for (const int tag : tags_) {
      sends_ ? library::start_send(values_[tag], 1, tag)
             : library::start_receive(values_[tag], 0, tag);
    }
    if (goes_first_) library::agreed_max(0);
    library::finish_messages();
  }

  size_t count_wrong(int /*calls*/) const {
    return std::ranges::count_if(tags_,
                                 [&](int tag) { return values_[tag] != static_cast<float>(tag); });
  }

 private:
  bool sends_;
  bool goes_first_;
  std::span<float> values_;
  std::vector<int> tags_;
};

}  // namespace workloads
