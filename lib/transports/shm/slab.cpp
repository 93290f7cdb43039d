#include "transports/shm/slab.hpp"

#include "base/copy.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "topology/placement.hpp"

namespace convoke::shm {

const os::Descriptor& Slab::segment() {
  if (!std::exchange(is_tried_, true)) create();
  return segment_;
}

void Slab::create() try {
  os::Descriptor segment = os::create_segment(kSlots * slot_bytes_);
  mapping_ = os::Mapping::of_segment(segment);
  topology::prefer_numa_node(mapping_.data(), mapping_.size(), numa_node_);
  for (uint32_t slot = kSlots; slot-- > 0;) free_.push_back(slot);
  segment_ = std::move(segment);
} catch (const Error& error) {
  log(CONVOKE_LOG_DEBUG, "each peer gets its own copy of a message: {}", error.message);
}

std::optional<uint32_t> Slab::hold(const Message& message) {
  for (uint32_t slot = 0; slot < kSlots; ++slot) {
    if (slots_[slot].serial != message.serial || slots_[slot].readers == 0) continue;
    ++slots_[slot].readers;
    return slot;
  }
  // Half of the slots are reserved for messages with many receivers, which save the most copies.
  if (free_.size() <= (message.has_few_receivers ? kSlots / 2 : 0)) return std::nullopt;
  const uint32_t slot = free_.back();
  free_.pop_back();
  slots_[slot] = {message.serial, 1};
  copy(mapping_.data() + slot * slot_bytes_, message.data, message.header.size);
  return slot;
}

}  // namespace convoke::shm
