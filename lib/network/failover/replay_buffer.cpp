#include "network/failover/replay_buffer.hpp"

#include <algorithm>
#include <utility>

namespace convoke::network {

void ReplayBuffer::append(std::string_view bytes, decltype(copy)* copier) {
  while (!bytes.empty()) {
    const size_t offset = (first_offset_ + size()) % sizeof(Block);
    if (offset == 0) {
      if (spare_.empty()) spare_.push_back(std::make_unique_for_overwrite<Block>());
      blocks_.push_back(std::move(spare_.back()));
      spare_.pop_back();
    }
    const size_t length = std::min(bytes.size(), sizeof(Block) - offset);
    copier(blocks_.back()->data() + offset, bytes.data(), length);
    bytes.remove_prefix(length);
    end_ += length;
  }
}

std::span<iovec> ReplayBuffer::view(uint64_t position, std::span<iovec> parts) const {
  size_t count = 0;
  while (position < end_ && count < parts.size()) {
    const size_t place = first_offset_ + (position - begin_);
    const size_t offset = place % sizeof(Block);
    const size_t length = std::min<uint64_t>(end_ - position, sizeof(Block) - offset);
    parts[count++] = {blocks_[place / sizeof(Block)]->data() + offset, length};
    position += length;
  }
  return parts.first(count);
}

void ReplayBuffer::drop_before(uint64_t position) {
  if (position <= begin_) return;
  first_offset_ += position - std::exchange(begin_, position);
  const size_t unused = size() == 0 ? blocks_.size() : first_offset_ / sizeof(Block);
  first_offset_ = size() == 0 ? 0 : first_offset_ % sizeof(Block);
  for (size_t i = 0; i < unused; ++i) {
    spare_.push_back(std::move(blocks_.front()));
    blocks_.pop_front();
  }
}

}  // namespace convoke::network
