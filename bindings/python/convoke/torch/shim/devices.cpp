#include "devices.hpp"

#include <ATen/ATen.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <array>
#include <mutex>

#include "convoke.h"
#include "versions.hpp"

namespace convoke::pytorch {
namespace {

// A device's type does not tell: PyTorch gives the same name to the GPUs of two vendors.
bool library_knows_memory_of(c10::Device device) {
  const at::Tensor sample = at::empty({1}, at::device(device));
  convoke_memory memory = CONVOKE_MEMORY_HOST;
  convoke_buffer_memory(sample.data_ptr(), &memory);
  return memory == CONVOKE_MEMORY_DEVICE || memory == CONVOKE_MEMORY_MANAGED;
}

// The library knows a GPU's memory even if it was built without kernels, or the driver is too old.
bool library_can_use_gpus() {
  void* nothing = nullptr;
  return convoke_buffer_allocate(CONVOKE_MEMORY_DEVICE, 0, &nothing) != CONVOKE_ERROR_UNSUPPORTED;
}

// A backend that has not implemented it throws.
bool streams_tell_their_handles(c10::Device device) try {
  native_handle(current_stream(device));
  return kTellsItsHandle<c10::Stream>;
} catch (const c10::Error&) {
  return false;
}

}  // namespace

bool library_reaches(c10::Device device) {
  struct Answer {
    std::once_flag asked;
    bool is_reached = false;
  };
  static std::array<Answer, c10::COMPILE_TIME_MAX_DEVICE_TYPES> answers;
  Answer& answer = answers.at(static_cast<size_t>(device.type()));
  std::call_once(answer.asked, [&] {
    answer.is_reached = library_knows_memory_of(device) && library_can_use_gpus() &&
                        streams_tell_their_handles(device);
  });
  return answer.is_reached;
}

c10::Stream current_stream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

c10::Stream side_stream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type())
      .getStreamFromGlobalPool(device, /*isHighPriority=*/true);
}

c10::Event event_after(const c10::Stream& stream) {
  c10::Event event(stream.device_type());
  event.record(stream);
  return event;
}

}  // namespace convoke::pytorch
