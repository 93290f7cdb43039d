// Zero copy: how a rank maps its peer's own buffers. Each channel has a small table of the sender's
// shared regions, and a message names its payload by an index in that table and an offset.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "memory/regions.hpp"
#include "os/shared_memory.hpp"
#include "transports/shm/passed_segments.hpp"
#include "transports/shm/segment.hpp"

namespace convoke::shm {

class ExportedRegions {
 public:
  // Passes the region's segment to the peer, unless it is in the table already. Nothing if the
  // bytes are in no shared region, or the segment cannot be passed now.
  std::optional<BufferRef> share(const std::byte* data, size_t size, PassedSegments& passed,
                                 PassedSegments::Envelope envelope);

 private:
  std::array<std::weak_ptr<const Region>, kRegionsPerChannel> regions_;
  uint32_t next_ = 0;
};

class ImportedRegions {
 public:
  void open(uint32_t index, const os::Descriptor& segment) {
    mappings_[index % kRegionsPerChannel] = os::Mapping::of_segment(segment);
  }

  // Throws if the bytes lie outside the region.
  std::byte* locate(const BufferRef& ref, size_t size) const;

 private:
  std::array<os::Mapping, kRegionsPerChannel> mappings_;
};

}  // namespace convoke::shm
