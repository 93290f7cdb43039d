// What crosses the fabric. A message starts with a packet, which lands in a buffer that the peer's
// endpoint has posted. A small payload rides in the packet. A large one follows as a body, with a
// tag of its own, straight from the sender's memory to the receiver's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "transports/transport.hpp"

namespace convoke::fabric {

struct Packet {
  enum class Kind : uint32_t {
    message,         // sequence: how many came before it, since completions may be out of order
    credit_request,  // requests credit for a full window; sequence: the last `taken` received
    credit,          // answers a request for credit
    ready,    // sequence: the body receives posted so far, for providers that need them first
    greeting  // proves that the path works
  };

  Header header;
  uint32_t key = 0;  // names the receiving channel
  Kind kind = Kind::message;
  uint32_t sequence = 0;
  uint32_t taken = 0;  // how many messages the packet's sender has finished receiving
};
static_assert(sizeof(Packet) == 32);

// RxM sends up to 16 KiB without a rendezvous.
inline constexpr size_t kLargestInline = size_t{16} * 1024 - sizeof(Packet);
static_assert(kLargestInline < kSmallestDirectMessage);

inline constexpr uint64_t kPacketTag = 0;

// One tag for each sender is enough, since its bodies are matched in the order sent.
inline uint64_t body_tag(int sender) { return kPacketTag + 1 + sender; }

}  // namespace convoke::fabric
