// The toy device's memory. The host crashes if it follows a device's pointer.
#pragma once

#include <c10/core/Allocator.h>

namespace toy {

c10::Allocator* device_allocator();

// Where the memory behind a device's pointer really is.
void* backing_of(const void* on_device);

bool is_pinned(const void* on_host);

}  // namespace toy
