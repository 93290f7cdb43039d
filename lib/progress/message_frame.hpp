// The wire format of the message lane, and the limits that both ends keep to.
#pragma once

#include <cstddef>
#include <cstdint>

namespace convoke {

// The message lane packs this into the 64-bit tag of each channel message.
struct MessageFrame {
  static constexpr size_t kFragmentBytes = size_t{256} * 1024;
  // libfabric makes a round trip for each fragment, and can place one of any size.
  static constexpr size_t kFabricFragmentBytes = size_t{1} << 20;
  static constexpr size_t kLargestEager = size_t{64} * 1024;
  // A message this small travels inside its offer, since holding it costs the receiver about as
  // much as holding the offer.
  static constexpr size_t kLargestInOffer = 256;
  static constexpr uint64_t kCredit = uint64_t{1} << 20;  // for each pair

  // What holding a message costs its receiver, bookkeeping included.
  static constexpr uint64_t cost_of(uint64_t bytes) { return bytes + 128; }

  enum Kind : uint32_t {
    eager,         // value: the tag; payload: the data
    offer,         // value: the tag; payload: the data's size, in 64 bits
    filled_offer,  // as `eager`, but uses no credit; the send ends once it is accepted
    accept,        // value: which offer, counting from 0
    // Payload: the next fragment of the oldest accepted offer. A message's fragments come one after
    // another, all but the last have one size, and only the first carries credit.
    data,
  };

  Kind kind : 3;
  uint32_t dtype : 5;
  uint32_t on_gpu : 1;  // if an offer and its accept both say so, the fragments are wide
  uint32_t credit : 23;
  uint32_t value;
};

}  // namespace convoke
