// Shows tensors to the library as flat buffers, by way of a copy where they are not flat, and of
// one in host memory where the library cannot reach their device.
#pragma once

#include <ATen/ATen.h>

#include <optional>
#include <vector>

#include "convoke.h"
#include "host_copies.hpp"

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

using Pieces = c10::SmallVector<Buffer, 1>;

// A type that the library lacks is moved as bytes, and reduced in a wider one.
enum class Purpose { move, reduce };

class Staging {
 public:
  explicit Staging(Purpose purpose) : purpose_(purpose) {}

  Buffer add(const at::Tensor& tensor, Access access);
  Buffer add_joined(const Tensors& tensors, Access access);

  // For an operation on this tensor alone, which makes one of the library's calls for each piece.
  Pieces add_in_pieces(const at::Tensor& tensor, Access access);

  // The library allows one kind of overlap: the smaller buffer lying at `block` of the larger.
  // For any other, the input is copied.
  void separate(Buffer& input, const Buffer& output, std::optional<int> block = std::nullopt);

  void keep(at::Tensor tensor) { kept_.push_back(std::move(tensor)); }

  // Waits until the inputs of the operation's call with this index are in host memory.
  void await_inputs(size_t call) const;

  // Copies results to the caller's tensors, once the library has written them. A piece may start on
  // its way as soon as its own call has ended.
  bool must_deliver() const { return !deliveries_.empty() || goes_through_host_; }
  bool delivers_pieces() const { return is_in_pieces_ && goes_through_host_; }
  void deliver_piece(size_t call) { host_copies_->start_uploads(call + 1); }
  void deliver();
  void cancel_deliveries();

  // Gives up the tensors that were kept for the library.
  Tensors release();

  at::Device device() const { return device_.value_or(at::kCPU); }
  bool goes_through_host() const { return goes_through_host_; }

  // Whether the library works on the device's own memory, in the order of the current stream.
  bool is_on_stream() const { return !device().is_cpu() && !goes_through_host_; }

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
  at::Tensor flatten(const at::Tensor& tensor, Access access);
  at::Tensor join(const Tensors& tensors, Access access);
  Buffer buffer_of(const at::Tensor& flat, Access access);

  Purpose purpose_;
  std::optional<at::Device> device_;
  Tensors kept_;
  std::vector<Part> deliveries_;
  bool goes_through_host_ = false;
  bool is_in_pieces_ = false;
  std::optional<HostCopies> host_copies_;  // last, since it waits for copies of the kept tensors
};

}  // namespace convoke::pytorch
