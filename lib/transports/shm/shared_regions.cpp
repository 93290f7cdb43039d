#include "transports/shm/shared_regions.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace convoke::shm {

std::optional<BufferRef> ExportedRegions::share(const std::byte* data, size_t size,
                                                PassedSegments& passed,
                                                PassedSegments::Envelope envelope) {
  const std::shared_ptr<const Region> region = find_shared_region(data, size);
  if (!region) return std::nullopt;
  const auto offset = static_cast<uint64_t>(data - region->bytes.data());

  const auto* shown = std::ranges::find_if(regions_, [&](const auto& other) {
    return !other.owner_before(region) && !region.owner_before(other);
  });
  if (shown != regions_.end()) {
    return BufferRef{.offset = offset, .index = static_cast<uint32_t>(shown - regions_.begin())};
  }
  if (!passed.pass(region->segment, envelope)) return std::nullopt;
  const uint32_t index = next_++ % kRegionsPerChannel;
  regions_[index] = region;
  return BufferRef{.offset = offset, .index = index, .opens = 1};
}

std::byte* ImportedRegions::locate(const BufferRef& ref, size_t size) const {
  const os::Mapping& mapping = mappings_[ref.index % kRegionsPerChannel];
  if (ref.offset >= mapping.size() || size > mapping.size() - ref.offset) {
    fail(CONVOKE_ERROR_SYSTEM, "a peer's message lies outside the buffer that it shared");
  }
  return mapping.data() + ref.offset;
}

}  // namespace convoke::shm
