// The collectives that move data without combining it.
#include <numeric>

#include "call.hpp"

namespace convoke::pytorch {
namespace {

using c10d::OpType;

void allgather_to_list(Call& call, const Tensors& outputs, const at::Tensor& input, int rank) {
  const Buffer recv = call.writes_blocks(outputs);
  expect_size("this rank's output", outputs[rank], input);
  const Buffer send = call.reads(input);
  if (is_even(recv)) {
    call.make(convoke_allgather, send.data, recv.data, send.count, send.dtype);
  } else {
    call.make(convoke_allgatherv, send.data, recv.data, recv.counts, nullptr, send.dtype);
  }
}

// Turns numbers of rows into the library's counts. No splits mean even ones.
std::vector<size_t> counts_of(const char* name, const at::Tensor& tensor, const Buffer& buffer,
                              Splits splits, int ranks) {
  TORCH_CHECK(tensor.dim() > 0, name, " of all_to_all_single needs at least one dimension");
  const int64_t rows = tensor.size(0);
  if (splits.empty()) {
    TORCH_CHECK(rows % ranks == 0, name, " has ", rows, " rows, which do not divide among ", ranks,
                " ranks");
    splits.assign(ranks, rows / ranks);
  }
  const auto fits = [&](int64_t split) { return split >= 0 && split <= rows; };
  TORCH_CHECK(std::ssize(splits) == ranks && std::ranges::all_of(splits, fits) &&
                  std::reduce(splits.begin(), splits.end()) == rows,
              "the split sizes of ", name, " must be ", ranks, " numbers that add up to ", rows,
              ", but are ", at::IntArrayRef(splits));
  std::vector<size_t> counts;
  for (const int64_t split : splits) counts.push_back(split > 0 ? buffer.count / rows * split : 0);
  return counts;
}

}  // namespace

WorkPtr Backend::barrier(const c10d::BarrierOptions& options) {
  Call call(*this, {"barrier", OpType::BARRIER}, options, {});
  call.make(convoke_barrier);
  return call.finish({});
}

// Convoke's plain barrier already tells every rank which ranks are missing. This only adds the
// error text that PyTorch documents.
void Backend::monitoredBarrier(const c10d::BarrierOptions& options, bool /*wait_for_all*/) {
  Call call(*this, {"barrier", OpType::BARRIER}, Timing{options.timeout, /*asyncOp=*/false}, {});
  try {
    call.make(convoke_barrier);
  } catch (const Failure& failure) {
    failure.mark_seen();
    convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
    convoke_last_outcome(&outcome);
    const bool timed_out = outcome.status == CONVOKE_ERROR_TIMEOUT;
    if (!timed_out && outcome.status != CONVOKE_ERROR_PEER_LOST) throw;
    const c10::ArrayRef<int> missing(outcome.ranks_at_fault, outcome.fault_count);
    std::string summary;
    if (stands_in_for_gloo() && rank_ != 0) {
      // Gloo's ranks hear only from rank 0, and programs look for these words.
      summary = c10::str("Rank ", rank_, " successfully reached monitoredBarrier, but received ",
                         "errors while waiting for send/recv from rank 0. ");
    } else if (timed_out) {
      summary = c10::str("Rank ", rank_, " timed out in monitoredBarrier. ");
    }
    if (!missing.empty()) {
      summary += c10::str(missing.size() == 1 ? "Rank " : "Ranks ", c10::Join(", ", missing),
                          " failed to pass monitoredBarrier: ");
    }
    fail(summary + outcome.message);
  }
  call.finish({});
}

WorkPtr Backend::broadcast(Tensors& tensors, const c10d::BroadcastOptions& options) {
  Call call(*this, {"broadcast", OpType::BROADCAST}, options, tensors);
  const int root = static_cast<int>(options.rootRank);
  const Access access = rank_ == root ? Access::read : Access::write;
  for (const Buffer& piece : call.pieces(only(tensors), access)) {
    call.make(convoke_broadcast, piece.data, piece.count, piece.dtype, root);
  }
  return call.finish(tensors);
}

WorkPtr Backend::allgather(TensorLists& outputs, Tensors& inputs,
                           const c10d::AllgatherOptions& options) {
  Call call(*this, {"all_gather", OpType::ALLGATHER}, options, inputs);
  allgather_to_list(call, only(outputs), only(inputs), rank_);
  return call.finish(outputs[0]);
}

// outputs[r][i] becomes rank r's inputs[i].
WorkPtr Backend::allgather_coalesced(TensorLists& outputs, Tensors& inputs,
                                     const c10d::AllgatherOptions& options) {
  Call call(*this, {"all_gather", OpType::ALLGATHER_COALESCED}, options, inputs);
  TensorLists by_input(inputs.size());
  Tensors all;
  for (const Tensors& of_one_rank : outputs) {
    TORCH_CHECK(of_one_rank.size() == inputs.size(), "each output list needs ", inputs.size(),
                " tensors, one an input, but one has ", of_one_rank.size());
    for (size_t i = 0; i < inputs.size(); ++i) by_input[i].push_back(of_one_rank[i]);
    all.insert(all.end(), of_one_rank.begin(), of_one_rank.end());
  }
  for (size_t i = 0; i < inputs.size(); ++i) allgather_to_list(call, by_input[i], inputs[i], rank_);
  return call.finish(std::move(all));
}

WorkPtr Backend::_allgather_base(at::Tensor& output, at::Tensor& input,
                                 const c10d::AllgatherOptions& options) {
  Tensors outputs{output};
  Tensors inputs{input};
  return allgather_into_tensor_coalesced(outputs, inputs, options);
}

WorkPtr Backend::allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                                 const c10d::AllgatherOptions& options) {
  Call call(*this, {"all_gather", OpType::_ALLGATHER_BASE}, options, inputs);
  TORCH_CHECK(outputs.size() == inputs.size(), "each input needs one output");
  for (size_t i = 0; i < inputs.size(); ++i)
    expect_size("the output", outputs[i], inputs[i], size_);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Buffer send = call.reads(inputs[i]);
    const Buffer recv = call.writes(outputs[i]);
    call.staging().separate(send, recv, rank_);
    call.make(convoke_allgather, send.data, recv.data, send.count, send.dtype);
  }
  return call.finish(outputs);
}

// Only the root knows whether the blocks are even, so gather and scatter use the `v` forms.
WorkPtr Backend::gather(TensorLists& outputs, Tensors& inputs, const c10d::GatherOptions& options) {
  Call call(*this, {"gather", OpType::GATHER}, options, inputs);
  const int root = static_cast<int>(options.rootRank);
  const Buffer send = call.reads(only(inputs));
  const Buffer recv = rank_ == root ? call.writes_blocks(only(outputs)) : Buffer();
  if (rank_ == root) expect_size("the root's own output", outputs[0][root], inputs[0]);
  call.make(convoke_gatherv, send.data, send.count, recv.data, recv.counts, nullptr, send.dtype,
            root);
  return call.finish(rank_ == root ? outputs[0] : Tensors());
}

WorkPtr Backend::gather_into_tensor(at::Tensor& output, at::Tensor& input,
                                    const c10d::GatherOptions& options) {
  Call call(*this, {"gather", OpType::GATHER}, options, input);
  const int root = static_cast<int>(options.rootRank);
  Buffer send = call.reads(input);
  Buffer recv;
  if (rank_ == root) {
    expect_size("the output", output, input, size_);
    recv = call.writes(output);
    call.staging().separate(send, recv, root);
  }
  call.make(convoke_gather, send.data, recv.data, send.count, send.dtype, root);
  return call.finish(rank_ == root ? Tensors{output} : Tensors());
}

WorkPtr Backend::scatter(Tensors& outputs, TensorLists& inputs,
                         const c10d::ScatterOptions& options) {
  Call call(*this, {"scatter", OpType::SCATTER}, options,
            inputs.empty() ? at::TensorList() : inputs[0]);
  const int root = static_cast<int>(options.rootRank);
  const Buffer recv = call.writes(only(outputs));
  const Buffer send = rank_ == root ? call.reads_blocks(only(inputs)) : Buffer();
  if (rank_ == root) expect_size("the root's output", outputs[0], inputs[0][root]);
  call.make(convoke_scatterv, send.data, send.counts, nullptr, recv.data, recv.count, recv.dtype,
            root);
  return call.finish(outputs);
}

WorkPtr Backend::alltoall(Tensors& outputs, Tensors& inputs, const c10d::AllToAllOptions& options) {
  Call call(*this, {"all_to_all", OpType::ALLTOALL}, options, inputs);
  const Buffer send = call.reads_blocks(inputs);
  const Buffer recv = call.writes_blocks(outputs);
  expect_same_type(inputs[0], outputs[0]);
  call.make(convoke_alltoallv, send.data, send.counts, nullptr, recv.data, recv.counts, nullptr,
            send.dtype);
  return call.finish(outputs);
}

WorkPtr Backend::alltoall_base(at::Tensor& output, at::Tensor& input, Splits& output_splits,
                               Splits& input_splits, const c10d::AllToAllOptions& options) {
  Call call(*this, {"all_to_all", OpType::ALLTOALL_BASE}, options, input);
  expect_same_type(input, output);
  Buffer send = call.reads(input);
  const Buffer recv = call.writes(output);
  const auto send_counts = counts_of("the input", input, send, input_splits, size_);
  const auto recv_counts = counts_of("the output", output, recv, output_splits, size_);
  if (input_splits.empty() && output_splits.empty()) expect_size("the output", output, input);
  // This rank's splits do not tell whether the others' are even, so it is always the `v` form.
  call.staging().separate(send, recv);
  call.make(convoke_alltoallv, send.data, send_counts, nullptr, recv.data, recv_counts, nullptr,
            send.dtype);
  return call.finish({output});
}

}  // namespace convoke::pytorch
