// File descriptors that a forked child does not keep. Otherwise a child would hold its dead
// parent's sockets open, and the peers would take the parent for alive.
#pragma once

#include <cstdint>
#include <utility>

namespace convoke::os {

// While this lives, a forked child finds /dev/null in the descriptor's place. It must end before
// the descriptor is closed. Use it for descriptors that something else owns, such as Asio.
class HiddenFromChildren {
 public:
  HiddenFromChildren() = default;
  explicit HiddenFromChildren(int fd);
  HiddenFromChildren(HiddenFromChildren&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  HiddenFromChildren& operator=(HiddenFromChildren other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~HiddenFromChildren();

  int fd() const { return fd_; }

 private:
  int fd_ = -1;
};

// A new descriptor takes the lowest free number, so with stdout closed, `printf` would write into
// it. This fills each of 0, 1 and 2 that is closed with a placeholder, on which the stream's reads
// or writes still fail. It also protects the descriptors of Asio, hwloc and the drivers.
void reserve_standard_descriptors();

// Owns a descriptor, which is hidden from children. One numbered 0, 1 or 2 gets a higher number.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd);
  Descriptor(Descriptor&&) noexcept = default;
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(hidden_, other.hidden_);
    return *this;
  }
  ~Descriptor();

  int get() const { return hidden_.fd(); }
  explicit operator bool() const { return get() >= 0; }

 private:
  HiddenFromChildren hidden_;
};

// Whether the process can afford to keep this new descriptor for something that it could do
// without.
bool is_spare_descriptor(int fd);

// Differs between a process and its forked children, which lack its threads and descriptors.
uint32_t fork_generation();

}  // namespace convoke::os
