#include "memory/vendor.hpp"

#include <algorithm>
#include <atomic>

#include "base/error.hpp"
#include "os/readable.hpp"
#include "vendor_folders.hpp"

namespace convoke {

#define CONVOKE_DECLARE_VENDOR(folder) \
  namespace folder {                   \
  Vendor& vendor();                    \
  }
CONVOKE_VENDOR_FOLDERS(CONVOKE_DECLARE_VENDOR)

namespace {

// Never destroyed, since the program's exit handlers may still make calls.
std::vector<Vendor*>& vendors() {
#define CONVOKE_LIST_VENDOR(folder) &folder::vendor(),
  static auto& list = *new std::vector<Vendor*>{CONVOKE_VENDOR_FOLDERS(CONVOKE_LIST_VENDOR)};
  return list;
}

bool is_gpu_driver(std::string_view file) {
  return std::ranges::any_of(
      vendors(), [&](const Vendor* vendor) { return file.starts_with(vendor->driver_library()); });
}

bool has_loaded_gpu_driver() {
  static std::atomic<bool> is_loaded = false;
  if (!is_loaded && may_have_gpu_memory() && !gpu_driver_watch.find(is_gpu_driver).empty()) {
    is_loaded = true;
  }
  return is_loaded;
}

}  // namespace

const std::vector<Vendor*>& all_vendors() { return vendors(); }

void add_vendor(Vendor& vendor) { vendors().insert(vendors().begin(), &vendor); }

Vendor& vendor_in_use() {
  return **std::find_if(vendors().begin(), vendors().end() - 1,
                        [](const Vendor* vendor) { return vendor->is_running(); });
}

bool may_have_gpu_driver() { return std::ranges::any_of(vendors(), &Vendor::may_have_driver); }

void open_current_device() noexcept try {
  if (has_loaded_gpu_driver()) vendor_in_use().current_device();
} catch (...) {
  return;  // a call that needs the GPU will say what is wrong
}

MemoryPlace locate(const void* address) {
  return has_loaded_gpu_driver() ? vendor_in_use().locate(address) : MemoryPlace{};
}

MemoryPlace locate(std::string_view name, std::span<const std::byte> buffer) {
  if (buffer.empty()) return {};
  const void* address = buffer.data();
  const MemoryPlace place = locate(address);
  // The driver forgets what it has freed, so that passes for host memory.
  if (place.memory == CONVOKE_MEMORY_HOST && place.driver_is_running && !os::is_readable(address)) {
    refuse("the {} buffer at {} is in neither host nor GPU memory: has it been freed?", name,
           address);
  }
  if (!place.is_on_gpu() || place.allocation.empty()) return place;
  const size_t room = place.allocation.data() + place.allocation.size() - buffer.data();
  if (buffer.size() > room) {
    refuse("the {} buffer runs past its GPU allocation: it needs {} bytes, and {} are left", name,
           buffer.size(), room);
  }
  return place;
}

}  // namespace convoke
