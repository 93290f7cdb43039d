// Sends and receives.
#include "call.hpp"

namespace convoke::pytorch {

WorkPtr Backend::send(Tensors& tensors, int destination, int tag) {
  Call call(*this, {"send", c10d::OpType::SEND}, Timing(), tensors);
  const Buffer data = call.reads(only(tensors));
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
  const Buffer data = call.writes(only(tensors));
  call.address(source, tag);
  call.make(convoke_recv, data.data, data.count, data.dtype, source.value_or(CONVOKE_ANY_SOURCE),
            tag, call.expect(data));
  return call.finish(tensors);
}

}  // namespace convoke::pytorch
