// Ciphertext on its way to libssl. A buffer takes memory from a pool only while it holds bytes, so
// an idle connection has none, and a busy lane keeps using one block that stays in cache.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "network/tls.hpp"

namespace convoke::tcp {

// Enough for a tile of 256 KiB and its frame. Splitting those would cost an extra, small packet.
inline constexpr size_t kRecordsPerCall = 17;

class CiphertextBuffer {
 public:
  // The spare record is for a key update.
  using Block = std::array<char, (kRecordsPerCall + 1) * network::Tls::kLargestRecord>;
  using Pool = std::vector<std::unique_ptr<Block>>;

  explicit CiphertextBuffer(Pool& pool) : pool_(pool) {}

  bool empty() const { return begin_ == end_; }
  size_t size() const { return end_ - begin_; }
  std::string_view bytes() const { return {block_->data() + begin_, size()}; }

  // Calls `source` with the free space at the end. It returns how many bytes it has written there.
  size_t append(auto source) {
    if (!block_) take_block();
    const size_t size = source(std::span(*block_).subspan(end_));
    end_ += size;
    if (empty()) give_back();
    return size;
  }

  void consume(size_t size) {
    begin_ += size;
    if (empty()) give_back();
  }

 private:
  static constexpr size_t kMostSpareBlocks = 4;

  void take_block() {
    if (pool_.empty()) pool_.push_back(std::make_unique_for_overwrite<Block>());
    block_ = std::move(pool_.back());
    pool_.pop_back();
  }

  void give_back() {
    if (pool_.size() < kMostSpareBlocks) pool_.push_back(std::move(block_));
    block_.reset();
    begin_ = end_ = 0;
  }

  Pool& pool_;
  std::unique_ptr<Block> block_;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace convoke::tcp
