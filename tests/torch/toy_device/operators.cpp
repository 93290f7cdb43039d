// The toy device's operators. Copies run on its streams, and arithmetic falls back to the CPU.
#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/CPUFallback.h>
#include <torch/csrc/api/include/torch/version.h>
#include <torch/library.h>

#include <atomic>
#include <thread>

#include "memory.hpp"
#include "streams.hpp"

namespace toy {
namespace {

std::atomic<bool> is_paused = false;
std::atomic<int> downloads_before_pause = -1;

void pause_current_stream() {
  is_paused = true;
  enqueue(current_stream(), [] { is_paused.wait(true); });
}

// A CPU tensor over the same memory, which it does not keep alive.
at::Tensor view_from_host(const at::Tensor& tensor) {
  at::Tensor view = at::from_blob(backing_of(tensor.data_ptr()), tensor.sizes(), tensor.strides(),
                                  at::dtype(tensor.dtype()));
  view._set_conj(tensor.is_conj());
  view._set_neg(tensor.is_neg());
  return view;
}

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  if (to.numel() == 0) return to;
  const auto is_ready_at_once = [&](const at::Tensor& tensor) {
    return tensor.is_cpu() && !(non_blocking && is_pinned(tensor.data_ptr()));
  };
  if (to.is_cpu() && non_blocking && downloads_before_pause-- == 0) pause_current_stream();
  const c10::Stream stream = current_stream(to.is_cpu() ? from.device() : to.device());
  const auto copied = enqueue(stream, [source = view_from_host(from), target = view_from_host(to)] {
    const at::AutoDispatchBelowADInplaceOrView unseen;
    target.copy_(source);
  });
  if (is_ready_at_once(from) || is_ready_at_once(to)) copied.get();
  return to;
}

at::Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides,
                         std::optional<at::ScalarType> type, std::optional<at::Layout>,
                         std::optional<at::Device> device, std::optional<bool>) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(sizes, strides, device_allocator(),
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(type));
}

at::Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> type,
                 std::optional<at::Layout>, std::optional<at::Device> device, std::optional<bool>,
                 std::optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(sizes, device_allocator(),
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(type), format);
}

at::Tensor copy_from_and_resize(const at::Tensor& from, const at::Tensor& to) {
  if (from.sizes() != to.sizes()) {
    const at::Tensor resized = at::empty(from.sizes(), to.options());
    to.unsafeGetTensorImpl()->set_storage_keep_dtype(resized.storage());
    to.unsafeGetTensorImpl()->set_sizes_and_strides(resized.sizes(), resized.strides(), 0);
  }
  return copy_from(from, to, false);
}

void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  at::native::cpu_fallback(op, stack);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("_copy_from", copy_from);
  library.impl("_copy_from_and_resize", copy_from_and_resize);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("view_as_real", at::native::view_as_real);
  library.impl("_reshape_alias", at::native::_reshape_alias);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&fall_back>());
}

#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 10
TORCH_LIBRARY_IMPL(_, AutogradPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}
#endif

}  // namespace

// What __init__.py offers to tests.
extern "C" {

C10_EXPORT void toy_pause() { pause_current_stream(); }

C10_EXPORT void toy_delay() {
  enqueue(current_stream(), [] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); });
}

C10_EXPORT void toy_pause_after_downloads(int count) { downloads_before_pause = count; }

C10_EXPORT void toy_resume() {
  is_paused = false;
  is_paused.notify_all();
}

}  // extern "C"

}  // namespace toy
