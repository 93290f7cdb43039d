#include "stream_order.hpp"

#include <c10/core/impl/VirtualGuardImpl.h>

#include "devices.hpp"
#include "versions.hpp"

namespace convoke::pytorch {

// On a new thread, the guard takes device 0 to be current already. The driver has no current device
// there until PyTorch first uses it, as it does for an event.
OnDevice::OnDevice(const c10::Stream& stream) : guard_(stream.device()) {
  thread_local bool has_used_driver = false;
  if (!std::exchange(has_used_driver, true)) event_after(stream);
}

StreamOrder::StreamOrder(const c10::Stream& caller, bool holds, convoke_options& options)
    : caller_(caller) {
  options.flags |= holds ? CONVOKE_OPTION_STREAM : CONVOKE_OPTION_AFTER_STREAM;
  options.stream = native_handle(caller);
  if (!holds) start_ = event_after(caller);
}

// Destroying an event makes the thread's own device current again, which would open device 0.
StreamOrder::~StreamOrder() {
  try {
    const c10::DeviceGuard guard(caller_.device());
    start_.reset();
    end_.reset();
  } catch (const std::exception& error) {
    TORCH_WARN("Convoke: a device failed while a call was freed: ", error.what());
  }
}

// A kernel holds the stream, and must not take room on the device before the operation can start.
convoke_status StreamOrder::hold(const c10::Stream& stream, convoke_request* request) const {
  const OnDevice on_device(stream);
  if (start_ && stream != caller_) start_->block(stream);
  return convoke_request_hold_stream(request, native_handle(stream));
}

// PyTorch's allocator gives freed memory to later work of the same stream without waiting. That is
// safe if the caller's stream is the follower. Otherwise the allocator must wait for the follower.
void StreamOrder::set_follower(const c10::Stream& stream, at::TensorList used) {
  end_ = event_after(stream);
  follower_ = stream;
  if (stream == caller_) return;
  const c10::impl::VirtualGuardImpl allocator(stream.device_type());
  for (const at::Tensor& tensor : used) {
    if (!tensor.is_cpu()) allocator.recordDataPtrOnStream(tensor.storage().data_ptr(), stream);
  }
}

void StreamOrder::make_wait(const c10::Stream& stream) const {
  if (end_ && stream != follower_) end_->block(stream);
}

}  // namespace convoke::pytorch
