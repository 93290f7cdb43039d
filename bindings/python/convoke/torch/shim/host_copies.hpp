// Copies of a device's tensors in pinned host memory, for a device that the library cannot reach.
//
// It uses only PyTorch's generic streams and events. Downloads follow the caller's current stream,
// but run on a stream of their own, as do uploads, so neither waits for the caller's later work.
#pragma once

#include <ATen/ATen.h>
#include <c10/core/Event.h>
#include <c10/util/FunctionRef.h>

#include <optional>
#include <vector>

namespace convoke::pytorch {

enum class Access { read, write, update };

class HostCopies {
 public:
  explicit HostCopies(at::Device device);
  HostCopies(const HostCopies&) = delete;
  ~HostCopies();  // waits for the copies that are under way

  // Gives the host's copy of a contiguous tensor, and starts to download it if it will be read.
  at::Tensor add(const at::Tensor& tensor, Access access);
  size_t size() const { return copies_.size(); }

  // These two apply to the first `count` tensors. Each that is written is uploaded once.
  void await_downloads(size_t count) const;
  void start_uploads(size_t count);
  void cancel_uploads() { uploaded_ = size(); }

  // Uploads the rest, lets `then` add work to the same stream, and waits for all of it.
  void finish(c10::function_ref<void()> then);

 private:
  struct Copy {
    at::Tensor on_device;
    at::Tensor on_host;
    Access access;
    c10::Event downloaded;
  };

  void await_uploads() const;

  const c10::Stream downloads_;
  const c10::Stream uploads_;
  std::vector<Copy> copies_;
  size_t uploaded_ = 0;
  bool is_finished_ = false;
};

}  // namespace convoke::pytorch
