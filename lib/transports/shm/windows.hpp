// How a rank reaches a peer's own buffers in place. Each channel has a few windows, and each window
// shows one of the sender's shared regions.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

#include "memory/regions.hpp"
#include "os/shared_memory.hpp"
#include "transports/shm/segment.hpp"

namespace convoke::shm {

class OutgoingWindows {
 public:
  // Passes the region's segment over the socket, unless a window shows it already. Nothing if the
  // bytes are in no shared region, or the segment cannot be passed now.
  std::optional<Loan> lend(const std::byte* data, size_t size, int socket);

 private:
  std::array<std::weak_ptr<const Region>, kWindows> regions_;
  uint32_t next_ = 0;
};

class IncomingWindows {
 public:
  // Segments come in the order of the loans that open them.
  void add_segment(os::Descriptor segment) { segments_.push_back(std::move(segment)); }
  bool can_locate(const Loan& loan) const { return loan.opens == 0 || !segments_.empty(); }

  // Each loan is located once, in order. Throws if it lies outside its window.
  std::byte* locate(const Loan& loan, size_t size);

 private:
  std::deque<os::Descriptor> segments_;
  std::array<os::Mapping, kWindows> windows_;
};

}  // namespace convoke::shm
