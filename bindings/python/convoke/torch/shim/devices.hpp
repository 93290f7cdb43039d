// An accelerator, as PyTorch's generic interfaces show it. Nothing here depends on its vendor.
#pragma once

#include <c10/core/Event.h>
#include <c10/core/Stream.h>

namespace convoke::pytorch {

// Whether the library can work on this device's memory, in the order of its streams.
bool library_reaches(c10::Device device);

c10::Stream current_stream(c10::Device device);

// It comes from PyTorch's pool, so the program may be using it too.
c10::Stream side_stream(c10::Device device);

c10::Event event_after(const c10::Stream& stream);

}  // namespace convoke::pytorch
