#include "staging.hpp"

#include <ATen/DeviceAccelerator.h>
#include <ATen/MemoryOverlap.h>

#include <cstring>

#include "devices.hpp"

namespace convoke::pytorch {
namespace {

std::optional<convoke_dtype> dtype_of(at::ScalarType type) {
  // clang-format off
  switch (type) {
    case at::kChar: return CONVOKE_INT8;
    case at::kShort: return CONVOKE_INT16;
    case at::kInt: return CONVOKE_INT32;
    case at::kLong: return CONVOKE_INT64;
    case at::kByte: return CONVOKE_UINT8;
    case at::kUInt16: return CONVOKE_UINT16;
    case at::kUInt32: return CONVOKE_UINT32;
    case at::kUInt64: return CONVOKE_UINT64;
    case at::kBool: return CONVOKE_BOOL;
    case at::kFloat8_e4m3fn: return CONVOKE_FLOAT8_E4M3;
    case at::kFloat8_e5m2: return CONVOKE_FLOAT8_E5M2;
    case at::kHalf: return CONVOKE_FLOAT16;
    case at::kBFloat16: return CONVOKE_BFLOAT16;
    case at::kFloat: return CONVOKE_FLOAT32;
    case at::kDouble: return CONVOKE_FLOAT64;
    case at::kComplexFloat: return CONVOKE_COMPLEX64;
    case at::kComplexDouble: return CONVOKE_COMPLEX128;
    default: return std::nullopt;
  }
  // clang-format on
}

bool is_flat(const at::Tensor& tensor, at::ScalarType type) {
  return tensor.scalar_type() == type && tensor.is_contiguous() && !tensor.is_conj() &&
         !tensor.is_neg();
}

}  // namespace

Buffer Staging::add(const at::Tensor& tensor, Access access) {
  return buffer_of(flatten(tensor, access), access);
}

Buffer Staging::add_joined(const Tensors& tensors, Access access) {
  Buffer buffer = buffer_of(join(tensors, access), access);
  const size_t count_per_element = buffer.count > 0 ? buffer.count / buffer.tensor.numel() : 0;
  for (const at::Tensor& tensor : tensors) {
    buffer.counts.push_back(tensor.numel() * count_per_element);
  }
  return buffer;
}

Pieces Staging::add_in_pieces(const at::Tensor& tensor, Access access) {
  constexpr int64_t kPieces = 4;
  is_in_pieces_ = true;
  const at::Tensor flat = flatten(tensor, access);
  keep(flat);
  const at::AutoDispatchBelowADInplaceOrView unseen;
  Pieces pieces;
  for (const at::Tensor& piece : flat.view(-1).chunk(kPieces)) {
    pieces.push_back(buffer_of(piece, access));
  }
  return pieces;
}

at::Tensor Staging::flatten(const at::Tensor& tensor, Access access) {
  check(tensor, access);
  return is_flat(tensor, working_type(tensor)) ? tensor : join({tensor}, access);
}

at::Tensor Staging::join(const Tensors& tensors, Access access) {
  int64_t total = 0;
  for (const at::Tensor& tensor : tensors) {
    check(tensor, access);
    TORCH_CHECK(tensor.scalar_type() == tensors[0].scalar_type(), "a list mixes tensors of type ",
                tensors[0].scalar_type(), " and ", tensor.scalar_type());
    total += tensor.numel();
  }
  const at::Tensor flat = at::empty({total}, at::device(device()).dtype(working_type(tensors[0])));
  int64_t offset = 0;
  for (const at::Tensor& tensor : tensors) {
    const Part part{tensor, flat, offset};
    if (access != Access::write) part.copy(/*into_flat=*/true);
    if (access != Access::read) deliveries_.push_back(part);
    keep(tensor);
    offset += tensor.numel();
  }
  return flat;
}

void Staging::separate(Buffer& input, const Buffer& output, std::optional<int> block) {
  const auto begin = [](const Buffer& buffer) { return reinterpret_cast<uintptr_t>(buffer.data); };
  const auto end = [&](const Buffer& buffer) { return begin(buffer) + buffer.tensor.nbytes(); };
  if (end(input) <= begin(output) || end(output) <= begin(input)) return;
  const Buffer& smaller = input.count < output.count ? input : output;
  const Buffer& larger = input.count < output.count ? output : input;
  if (block && begin(smaller) == begin(larger) + *block * smaller.tensor.nbytes()) return;
  input = add_joined({input.tensor}, Access::read);
}

void Staging::await_inputs(size_t call) const {
  if (host_copies_) host_copies_->await_downloads(is_in_pieces_ ? call + 1 : host_copies_->size());
}

void Staging::deliver() {
  const auto unflatten = [this] {
    for (const Part& part : deliveries_) part.copy(/*into_flat=*/false);
  };
  host_copies_ ? host_copies_->finish(unflatten) : unflatten();
  deliveries_.clear();
}

void Staging::cancel_deliveries() {
  deliveries_.clear();
  if (host_copies_) host_copies_->cancel_uploads();
}

Tensors Staging::release() {
  host_copies_.reset();
  return std::move(kept_);
}

void Staging::Part::copy(bool into_flat) const {
  if (tensor.numel() == 0) return;
  if (tensor.is_cpu() && is_flat(tensor, flat.scalar_type())) {
    void* staged = static_cast<char*>(flat.data_ptr()) + offset * flat.element_size();
    void* own = tensor.data_ptr();
    std::memcpy(into_flat ? staged : own, into_flat ? own : staged, tensor.nbytes());
    return;
  }
  // As with a flat tensor, autograd does not see the write.
  const at::AutoDispatchBelowADInplaceOrView unseen;
  const at::Tensor staged = flat.narrow(0, offset, tensor.numel()).view(tensor.sizes());
  into_flat ? staged.copy_(tensor) : tensor.copy_(staged);
}

void Staging::check(const at::Tensor& tensor, Access access) {
  TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_quantized(),
              "this operation takes only dense tensors that are not nested or quantized");
  if (!device_) {
    TORCH_CHECK(tensor.is_cpu() || at::isAccelerator(tensor.device().type()), "a tensor is on ",
                tensor.device(), ", which is neither the CPU nor an accelerator");
    device_ = tensor.device();
    goes_through_host_ = !tensor.is_cpu() && !library_reaches(device());
    if (goes_through_host_) host_copies_.emplace(device());
  }
  TORCH_CHECK(tensor.device() == device(), "one call has tensors on ", device(), " and on ",
              tensor.device());
  if (access != Access::read) at::assert_no_internal_overlap(tensor);
}

at::ScalarType Staging::working_type(const at::Tensor& tensor) const {
  const at::ScalarType type = tensor.scalar_type();
  if (purpose_ == Purpose::move || dtype_of(type)) return type;
  if (at::isComplexType(type)) return at::kComplexFloat;
  TORCH_CHECK(at::isFloat8Type(type), "tensors of type ", type, " cannot be reduced");
  return at::kFloat;
}

Buffer Staging::buffer_of(const at::Tensor& flat, Access access) {
  keep(flat);
  const at::Tensor shown =
      host_copies_ ? kept_.emplace_back(host_copies_->add(flat, access)) : flat;
  const std::optional<convoke_dtype> dtype = dtype_of(shown.scalar_type());
  const size_t count = dtype ? shown.numel() : shown.nbytes();
  return {shown, shown.data_ptr(), count, dtype.value_or(CONVOKE_UINT8), {}};
}

}  // namespace convoke::pytorch
