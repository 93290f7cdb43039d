// Memory that is shared by passing its descriptor, so that it has no name to leak.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>

#include "os/descriptor.hpp"

namespace convoke::os {

// A zeroed segment whose size is sealed, and whose pages exist only once they are touched.
Descriptor create_segment(size_t bytes);

// Owns mapped pages.
class Mapping {
 public:
  Mapping() = default;
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  // A whole segment. Forked children do not inherit it. It leaves the program some address space.
  static Mapping of_segment(const Descriptor& segment);

  // A whole new segment, as memory for the program, which core dumps and forked children do get.
  // It is filled with huge pages where it is large enough.
  static Mapping of_buffer(const Descriptor& segment);

  // Zeroed memory of this process, in huge pages where it is large enough.
  static Mapping anonymous(size_t bytes);

  // Unmaps all but the first bytes.
  void truncate(size_t bytes);

  // Frees a segment's pages, in every process that maps it.
  void discard();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  static Mapping reserve(size_t bytes);
  static Mapping map(const Descriptor& segment);
  Mapping(void* data, size_t size) : data_(static_cast<std::byte*>(data)), size_(size) {}

  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

size_t page_size();

// Replaces every page that these bytes touch with a zeroed one, which no other process has mapped.
void replace_pages(std::span<const std::byte> bytes);

// Sends one byte with the descriptor over a Unix socket, without blocking. Sets errno if false.
bool send_descriptor(int socket, const Descriptor& descriptor);

struct ReceivedDescriptor {
  bool closed = false;  // the peer has gone, and all that it sent has been read
  bool any_bytes = false;
  std::optional<Descriptor> descriptor;  // if one was sent; empty if there was no room for it
};

// Reads and drops some waiting bytes, without blocking, and keeps a descriptor that came with them.
ReceivedDescriptor receive_descriptor(int socket);

[[noreturn]] void fail_for_lack_of_descriptors();

}  // namespace convoke::os
