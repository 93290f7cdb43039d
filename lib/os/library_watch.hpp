// Notices when the program loads a library, at the cost of two loads for each look.
#pragma once

#include <link.h>

#include <atomic>
#include <string>
#include <string_view>

namespace convoke::os {

// The dynamic linker appends each library to a list, so this watches the link after the last one.
// That library is kept from being unloaded, which would free the link.
class LibraryWatch {
 public:
  // False only while the library is certainly not loaded.
  bool may_be_loaded() const {
    return __atomic_load_n(link_.load(std::memory_order_acquire), __ATOMIC_RELAXED) != nullptr;
  }

  // The path of a loaded library whose file's name matches, or else empty.
  std::string find(bool (*matches)(std::string_view file));

  // From now on, the library counts as not loaded.
  void give_up();

 private:
  static link_map placeholder;
  static link_map* const kSet;
  static link_map* const kUnset;

  std::atomic<link_map* const*> link_ = &kSet;
};

}  // namespace convoke::os
