#include "host_copies.hpp"

#include <c10/core/StreamGuard.h>

#include "devices.hpp"

namespace convoke::pytorch {

HostCopies::HostCopies(at::Device device)
    : downloads_(side_stream(device)), uploads_(side_stream(device)) {}

HostCopies::~HostCopies() {
  if (is_finished_) return;
  try {
    await_downloads(size());
    if (uploaded_ > 0) await_uploads();
  } catch (const std::exception& error) {
    TORCH_WARN("Convoke: a device failed while a call was given up: ", error.what());
  }
}

at::Tensor HostCopies::add(const at::Tensor& tensor, Access access) {
  const at::AutoDispatchBelowADInplaceOrView unseen;
  event_after(current_stream(tensor.device())).block(downloads_);
  const c10::StreamGuard guard(downloads_);
  const at::Tensor on_host =
      at::empty(tensor.sizes(), at::dtype(tensor.dtype()).pinned_memory(tensor.numel() > 0));
  if (access != Access::write) on_host.copy_(tensor, /*non_blocking=*/true);
  copies_.push_back({tensor, on_host, access, event_after(downloads_)});
  return on_host;
}

void HostCopies::await_downloads(size_t count) const {
  if (count > 0) copies_[count - 1].downloaded.synchronize();
}

void HostCopies::start_uploads(size_t count) {
  const at::AutoDispatchBelowADInplaceOrView unseen;
  const c10::StreamGuard guard(uploads_);
  for (; uploaded_ < count; ++uploaded_) {
    const Copy& copy = copies_[uploaded_];
    if (copy.access != Access::read) copy.on_device.copy_(copy.on_host, /*non_blocking=*/true);
  }
}

// Once the host has waited, the results are there for every stream, and the tensors may be freed.
void HostCopies::finish(c10::function_ref<void()> then) {
  start_uploads(size());
  const c10::StreamGuard guard(uploads_);
  then();
  await_uploads();
  is_finished_ = true;
}

void HostCopies::await_uploads() const { event_after(uploads_).synchronize(); }

}  // namespace convoke::pytorch
