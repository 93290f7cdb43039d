// The toy device's streams. Each is a thread, of its own or of the driver's. It starts every task a
// little late, so that a missing wait shows as a wrong result.
#pragma once

#include <c10/core/Stream.h>

#include <functional>
#include <future>

namespace toy {

inline constexpr c10::DeviceType kType = c10::DeviceType::PrivateUse1;

c10::Device current_device();
c10::Stream current_stream(c10::Device device = current_device());

// The result is ready once the task has run.
std::shared_future<void> enqueue(c10::Stream stream, std::function<void()> task);

}  // namespace toy
