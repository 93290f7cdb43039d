// The toy device's streams. Each is a thread, which starts every task a little late, so that a
// missing wait shows as a wrong result.
#pragma once

#include <c10/core/Stream.h>

#include <functional>
#include <future>

namespace toy {

inline constexpr c10::DeviceType kType = c10::DeviceType::PrivateUse1;

c10::Stream current_stream();

// The result is ready once the task has run.
std::shared_future<void> enqueue(c10::Stream stream, std::function<void()> task);

}  // namespace toy
