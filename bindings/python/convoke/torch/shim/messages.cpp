// Sends and receives.
#include "call.hpp"

namespace convoke::pytorch {
namespace {

// Gloo's messages have no type, so its programs may receive one type into another.
Buffer as_bytes(Buffer buffer) {
  buffer.count = buffer.tensor.nbytes();
  buffer.dtype = CONVOKE_UINT8;
  return buffer;
}

}  // namespace

WorkPtr Backend::send(Tensors& tensors, int destination, int tag) {
  Call call(*this, {"send", c10d::OpType::SEND}, Timing(), tensors);
  Buffer data = call.reads(only(tensors));
  if (stands_in_for_gloo()) data = as_bytes(data);
  call.address(destination, tag);
  call.make(convoke_send, data.data, data.count, data.dtype, destination, tag);
  return call.finish(tensors);
}

WorkPtr Backend::recv(Tensors& tensors, int source, int tag) {
  return receive(tensors, source, tag);
}

WorkPtr Backend::recvAnysource(Tensors& tensors, int tag) {
  return receive(tensors, std::nullopt, tag);
}

WorkPtr Backend::receive(Tensors& tensors, std::optional<int> source, int tag) {
  // The library would take -1 for "any".
  TORCH_CHECK(tag >= 0 && source.value_or(0) >= 0, "a source or a tag cannot be negative");
  const Kind kind = source ? Kind{"recv", c10d::OpType::RECV}
                           : Kind{"recvAnySource", c10d::OpType::RECVANYSOURCE};
  Call call(*this, kind, Timing(), tensors);
  // Gloo also takes a shorter message, and leaves the rest of the tensor as it was.
  const bool as_gloo = stands_in_for_gloo();
  const Buffer data = as_gloo ? as_bytes(call.updates(only(tensors))) : call.writes(only(tensors));
  call.address(source, tag);
  call.make(convoke_recv, data.data, data.count, data.dtype, source.value_or(CONVOKE_ANY_SOURCE),
            tag, call.expect(as_gloo ? std::nullopt : std::optional(data.count)));
  return call.finish(tensors);
}

}  // namespace convoke::pytorch
