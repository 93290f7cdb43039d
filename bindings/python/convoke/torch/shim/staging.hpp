// Shows tensors to the library as flat buffers, by way of a copy where they are not.
#pragma once

#include <ATen/ATen.h>

#include <optional>
#include <vector>

#include "convoke.h"

namespace convoke::pytorch {

using Tensors = std::vector<at::Tensor>;

// Elements in their logical order, so that ranks may differ in their strides.
struct Buffer {
  at::Tensor tensor;  // undefined for a buffer that this rank does not use
  void* data = nullptr;
  size_t count = 0;
  convoke_dtype dtype{};
  std::vector<size_t> counts;  // of each tensor, if it was made of a list
};

// A type that the library lacks is moved as bytes, and reduced in a wider one.
enum class Purpose { move, reduce };
enum class Access { read, write, update };

class Staging {
 public:
  explicit Staging(Purpose purpose) : purpose_(purpose) {}

  Buffer add(const at::Tensor& tensor, Access access);
  Buffer add_joined(const Tensors& tensors, Access access);

  // The library allows one kind of overlap: the smaller buffer lying at `block` of the larger.
  // For any other, the input is copied.
  void separate(Buffer& input, const Buffer& output, std::optional<int> block = std::nullopt);

  void keep(at::Tensor tensor) { kept_.push_back(std::move(tensor)); }

  // Copies results to the caller's tensors, once the library has written them.
  bool must_deliver() const { return !deliveries_.empty(); }
  void deliver();
  void cancel_deliveries() { deliveries_.clear(); }

  // Gives up the tensors that were kept for the library.
  Tensors release() { return std::move(kept_); }

  at::Device device() const { return device_.value_or(at::kCPU); }

 private:
  // One of the caller's tensors, and where its elements lie in a flat copy.
  struct Part {
    at::Tensor tensor;
    at::Tensor flat;
    int64_t offset;

    void copy(bool into_flat) const;
  };

  void check(const at::Tensor& tensor, Access access);
  at::ScalarType working_type(const at::Tensor& tensor) const;
  Buffer buffer_of(const at::Tensor& flat);

  Purpose purpose_;
  std::optional<at::Device> device_;
  Tensors kept_;
  std::vector<Part> deliveries_;
};

}  // namespace convoke::pytorch
