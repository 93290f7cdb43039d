// The toy device's memory. The host crashes if it follows a device's pointer.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

namespace toy {

c10::Allocator* device_allocator();

// Once it is freed, the memory is left alone until this stream too has done its work so far.
void note_use(const c10::DataPtr& data, const c10::Stream& stream);

// Where the memory behind a pointer really is.
void* backing_of(const void* address);

bool is_pinned(const void* on_host);

}  // namespace toy
