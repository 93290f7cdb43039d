#include "transports/shm/windows.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace convoke::shm {

std::optional<Loan> OutgoingWindows::lend(const std::byte* data, size_t size,
                                          PassedSegments& passed, PassedSegments::Carrier carrier) {
  const std::shared_ptr<const Region> region = find_shared_region(data, size);
  if (!region) return std::nullopt;
  const auto offset = static_cast<uint64_t>(data - region->bytes.data());

  const auto* shown = std::ranges::find_if(regions_, [&](const auto& other) {
    return !other.owner_before(region) && !region.owner_before(other);
  });
  if (shown != regions_.end()) {
    return Loan{.offset = offset, .window = static_cast<uint32_t>(shown - regions_.begin())};
  }
  if (!passed.pass(region->segment, carrier)) return std::nullopt;
  const uint32_t window = next_++ % kWindows;
  regions_[window] = region;
  return Loan{.offset = offset, .window = window, .opens = 1};
}

std::byte* IncomingWindows::locate(const Loan& loan, size_t size) const {
  const os::Mapping& window = windows_[loan.window % kWindows];
  if (loan.offset >= window.size() || size > window.size() - loan.offset) {
    fail(CONVOKE_ERROR_SYSTEM, "a peer's message lies outside the buffer that it shared");
  }
  return window.data() + loan.offset;
}

}  // namespace convoke::shm
