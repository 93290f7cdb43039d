// The collectives that combine dense tensors.
#include "call.hpp"

namespace convoke::pytorch {
namespace {

using c10d::OpType;

// Below this, copying a list's tensors together costs less than a call for each.
constexpr size_t kLargestJoinedBytes = size_t{256} * 1024;

bool is_worth_joining(const Tensors& tensors) {
  size_t bytes = 0;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.layout() != at::kStrided || tensor.dtype() != tensors[0].dtype()) return false;
    bytes += tensor.nbytes();
  }
  return tensors.size() > 1 && bytes <= kLargestJoinedBytes;
}

void allreduce_in_place(Call& call, const Buffer& data, const c10d::ReduceOp& op) {
  call.make(convoke_allreduce, data.data, data.data, data.count, data.dtype, call.op(op, data));
}

}  // namespace

WorkPtr Backend::allreduce(Tensors& tensors, const c10d::AllreduceOptions& options) {
  if (!tensors.empty() && tensors[0].is_sparse()) return allreduce_sparse(tensors, options);
  Call call(*this, {"all_reduce", OpType::ALLREDUCE, Purpose::reduce}, options, tensors);
  for (const Buffer& piece : call.pieces(only(tensors), Access::update)) {
    allreduce_in_place(call, piece, options.reduceOp);
  }
  return call.finish(tensors);
}

WorkPtr Backend::allreduce_coalesced(Tensors& tensors,
                                     const c10d::AllreduceCoalescedOptions& options) {
  Call call(*this, {"all_reduce", OpType::ALLREDUCE_COALESCED, Purpose::reduce}, options, tensors);
  std::vector<Buffer> buffers;
  if (is_worth_joining(tensors)) {
    buffers.push_back(call.staging().add_joined(tensors, Access::update));
  } else {
    for (const at::Tensor& tensor : tensors) buffers.push_back(call.updates(tensor));
  }
  for (const Buffer& buffer : buffers) allreduce_in_place(call, buffer, options.reduceOp);
  return call.finish(tensors);
}

WorkPtr Backend::reduce(Tensors& tensors, const c10d::ReduceOptions& options) {
  Call call(*this, {"reduce", OpType::REDUCE, Purpose::reduce}, options, tensors);
  const bool is_root = rank_ == options.rootRank;
  for (const Buffer& piece : call.pieces(only(tensors), is_root ? Access::update : Access::read)) {
    call.make(convoke_reduce, piece.data, is_root ? piece.data : nullptr, piece.count, piece.dtype,
              call.op(options.reduceOp, piece), static_cast<int>(options.rootRank));
  }
  return call.finish(tensors);
}

WorkPtr Backend::reduce_scatter(Tensors& outputs, TensorLists& inputs,
                                const c10d::ReduceScatterOptions& options) {
  Call call(*this, {"reduce_scatter", OpType::REDUCE_SCATTER, Purpose::reduce}, options, outputs);
  const Buffer send = call.reads_blocks(only(inputs));
  expect_size("the output", only(outputs), inputs[0][rank_]);
  const Buffer recv = call.writes(outputs[0]);
  const convoke_op op = call.op(options.reduceOp, send);
  if (is_even(send)) {
    call.make(convoke_reduce_scatter, send.data, recv.data, recv.count, recv.dtype, op);
  } else {
    call.make(convoke_reduce_scatterv, send.data, send.counts, nullptr, recv.data, recv.dtype, op);
  }
  return call.finish(outputs);
}

WorkPtr Backend::_reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                                      const c10d::ReduceScatterOptions& options) {
  Tensors outputs{output};
  Tensors inputs{input};
  return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

WorkPtr Backend::reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                 const c10d::ReduceScatterOptions& options) {
  Call call(*this, {"reduce_scatter", OpType::_REDUCE_SCATTER_BASE, Purpose::reduce}, options,
            inputs);
  TORCH_CHECK(outputs.size() == inputs.size(), "each input needs one output");
  for (size_t i = 0; i < inputs.size(); ++i) expect_size("the input", inputs[i], outputs[i], size_);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Buffer send = call.reads(inputs[i]);
    const Buffer recv = call.writes(outputs[i]);
    call.staging().separate(send, recv, rank_);
    call.make(convoke_reduce_scatter, send.data, recv.data, recv.count, recv.dtype,
              call.op(options.reduceOp, send));
  }
  return call.finish(outputs);
}

}  // namespace convoke::pytorch
