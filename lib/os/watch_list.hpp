#pragma once

#include <poll.h>

#include "os/descriptor.hpp"

namespace convoke::os {

// One handle to sleep on, which is ready while any of several descriptors can be read.
class WatchList {
 public:
  WatchList();

  void add(int fd);
  void remove(int fd);

  // Edge-triggered: the descriptor is listed once for each change, not for as long as it can be
  // read. It may be added again, which is needed once its number stands for another file.
  void add_changes_of(int fd);

  pollfd handle() const { return {descriptor_.get(), POLLIN, 0}; }

  // Visits some of the descriptors that are ready: all, if there are few.
  template <class Visit>
  void for_each_ready(Visit visit) const {
    int ready[kBatch];
    for (int i = 0, count = list_ready(ready); i < count; ++i) visit(ready[i]);
  }

 private:
  static constexpr int kBatch = 32;

  int list_ready(int* ready) const;

  Descriptor descriptor_;
};

}  // namespace convoke::os
