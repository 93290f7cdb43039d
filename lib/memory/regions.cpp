#include "memory/regions.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cstdint>
#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/shared_memory.hpp"

namespace convoke {
namespace {

uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

struct Registry {
  // Never destroyed, since the program's exit handlers may still make calls.
  static Registry& instance() {
    static Registry& registry = *new Registry;
    return registry;
  }

  std::mutex mutex;
  std::multimap<uintptr_t, std::shared_ptr<Region>> by_start;
  std::multiset<size_t> sizes;  // the largest bounds a search
};

std::shared_ptr<Region> find(const void* data, size_t size, bool shared) {
  Registry& registry = Registry::instance();
  const uintptr_t end = address_of(data) + size;
  const std::lock_guard lock(registry.mutex);
  for (auto entry = std::make_reverse_iterator(registry.by_start.upper_bound(address_of(data)));
       entry != registry.by_start.rend() && end - entry->first <= *registry.sizes.rbegin();
       ++entry) {
    const std::shared_ptr<Region>& region = entry->second;
    if (region->is_outdated || end - entry->first > region->bytes.size()) continue;
    if (!shared || region->allows_zero_copy()) return region;
  }
  return nullptr;
}

}  // namespace

Registration::Registration(std::shared_ptr<Region> region) : region_(std::move(region)) {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  registry.sizes.insert(region_->bytes.size());
  registry.by_start.emplace(address_of(region_->bytes.data()), region_);
}

Registration::~Registration() {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  const auto [first, last] = registry.by_start.equal_range(address_of(region_->bytes.data()));
  registry.by_start.erase(
      std::find_if(first, last, [&](const auto& entry) { return entry.second == region_; }));
  registry.sizes.erase(registry.sizes.find(region_->bytes.size()));
}

std::shared_ptr<Region> find_region(const void* data, size_t size) {
  return find(data, size, false);
}

std::shared_ptr<Region> find_shared_region(const void* data, size_t size) {
  return find(data, size, true);
}

std::string gpu_in_use() {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  std::set<std::string> gpus;
  for (const auto& [start, region] : registry.by_start) {
    if (region->device) gpus.insert(region->device->pci_address);
  }
  return gpus.size() == 1 ? *gpus.begin() : "";
}

bool may_pin_freely() {
  constexpr rlim_t kAmple = rlim_t{1} << 30;
  rlimit limit = {};
  return ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur >= kAmple;
}

void take_back_pages(std::span<const std::byte> bytes) noexcept try {
  os::replace_pages(bytes);
  log(CONVOKE_LOG_WARNING,
      "a peer stopped while writing to a failed call's buffer, so its {} bytes at {} now lie on "
      "new pages. Calls on that buffer will be slower until it is allocated again",
      bytes.size(), static_cast<const void*>(bytes.data()));
  const size_t page = os::page_size();
  const uintptr_t first_page = address_of(bytes.data()) / page;
  const uintptr_t last_page = address_of(&bytes.back()) / page;
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  for (const auto& [start, region] : registry.by_start) {
    if (start / page <= last_page && start + region->bytes.size() > first_page * page) {
      region->is_outdated = true;
    }
  }
} catch (const Error& error) {
  log(CONVOKE_LOG_ERROR, "a stopped peer may yet write to a failed call's buffer: {}",
      error.message);
}

}  // namespace convoke
