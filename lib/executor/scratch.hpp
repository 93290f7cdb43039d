// The host memory in which a lane's calls keep their partial results.
#pragma once

#include <optional>

#include "base/aligned_buffer.hpp"
#include "memory/regions.hpp"
#include "transports/transport.hpp"

namespace convoke {

class Scratch {
 public:
  // `for_nics`: it is registered, so that RDMA can send a whole window from it without a copy.
  explicit Scratch(bool for_nics = false) : is_registered_(for_nics && may_pin_freely()) {}

  // Growing it loses its contents.
  std::byte* reserve(size_t bytes) {
    if (!is_registered_ || bytes < kSmallestDirectMessage || bytes <= registered_bytes_) {
      return memory_.reserve(bytes);
    }
    registration_.reset();
    registered_bytes_ = 0;
    std::byte* data = memory_.reserve(bytes);
    registration_.emplace(std::make_shared<Region>(std::span(data, bytes)));
    registered_bytes_ = bytes;
    return data;
  }

  const std::byte* data() const { return memory_.data(); }

 private:
  AlignedBuffer memory_;
  bool is_registered_;
  size_t registered_bytes_ = 0;
  std::optional<Registration> registration_;
};

}  // namespace convoke
