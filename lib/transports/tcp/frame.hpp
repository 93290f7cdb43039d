// The wire format of a TCP connection. Every connection but a pair's first opens with kPaddingBytes
// in each direction. After that it carries frames, each followed by its payload.
//
// A byte that reaches a process which has exited resets the connection, and the kernel then drops
// what that process had yet to deliver. So an end writes only what its peer is sure to wait for:
// chunks, and a request in front of a chunk. There are no acknowledgements but TCP's own.
#pragma once

#include <array>
#include <cstdint>

#include "network/path_source.hpp"
#include "transports/transport.hpp"

namespace convoke::tcp {

// Padding shows that a connection carries large packets, measures its rail, and takes TCP through
// the start of slow start. No call waits for it.
inline constexpr size_t kPaddingBytes = size_t{256} * 1024;

// The connections that an end wants on a rail, beyond the rail's first.
struct FlowDemand {
  bool operator==(const FlowDemand&) const = default;

  uint8_t in_use : 4 = 0;
  uint8_t open : 4 = 0;
};

using FlowDemands = std::array<FlowDemand, kMostRails>;

struct Frame {
  enum class Kind : uint32_t {
    chunk,    // a part of a message, or all of it. A connection's chunks are in ascending order
    request,  // asks for connections; `header` holds FlowDemands
  };

  Kind kind = Kind::chunk;
  uint32_t number = 0;  // of the message, from 0, or of the request, from 1. It wraps around
  uint32_t offset = 0;  // of the payload in the message
  uint32_t length = 0;  // of the payload
  Header header;        // the message's
};

static_assert(sizeof(Frame) == 32 && sizeof(FlowDemands) == sizeof(Header) && kMostFlows <= 16);

constexpr bool comes_before(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) < 0; }

}  // namespace convoke::tcp
