// The simulated CUDA driver, on which the toy device can run so that the library reaches it.
#pragma once

#include <cstddef>
#include <functional>

namespace toy::driver {

// Until toy_use_driver, the device has memory and streams of its own.
bool is_used();

// As in CUDA's runtime, a new thread has no current context until it first uses the driver.
int current_device();
void set_device(int device);

void* allocate(int device, size_t bytes);

// Where the host can reach a device's address. Null for any other.
void* backing_of(const void* address);

void* create_stream(int device);

// The null stream is the device's default one. The task must not call the driver.
void enqueue(int device, void* stream, std::function<void()> task);

// A graph holds only the library's kernels: tasks for the captured stream are dropped.
void begin_capture(void* stream);
void* end_capture();
void replay(void* graph, void* stream);

// For what would spoil a capture in CUDA.
void check_not_capturing();

}  // namespace toy::driver
