// The sum of sparse tensors: every rank gathers all entries, and adds them up in rank order.
#include "call.hpp"

namespace convoke::pytorch {
namespace {

// All ranks' rows, end to end. Rank r has row_counts[r] of them.
at::Tensor gather_rows(Call& call, const at::Tensor& own, const std::vector<int64_t>& row_counts) {
  std::vector<int64_t> shape = own.sizes().vec();
  Tensors parts;
  for (const int64_t rows : row_counts) {
    shape[0] = rows;
    parts.push_back(own.new_empty(shape));
  }
  const Buffer send = call.reads(own);
  const Buffer recv = call.writes_blocks(parts);
  call.make(convoke_allgatherv, send.data, recv.data, recv.counts, nullptr, recv.dtype);
  call.staging().deliver();
  return at::cat(parts);
}

// Every rank's number of entries, once all are known to agree on the shape.
std::vector<int64_t> count_entries(Call& call, const at::Tensor& own, const Group& group,
                                   int size) {
  const auto shape = static_cast<int64_t>(c10::get_hash(own.sizes(), own.sparse_dim()));
  const at::Tensor summary = at::tensor(at::IntArrayRef{own._nnz(), shape}).unsqueeze(0);
  const at::Tensor summaries = gather_rows(call, summary, std::vector<int64_t>(size, 1));
  const auto table = summaries.accessor<int64_t, 2>();
  std::vector<int64_t> counts;
  for (int rank = 0; rank < size; ++rank) {
    if (table[rank][1] != shape) {
      fail(c10::str("mismatch: the sparse tensor of rank ", group.global_rank(rank),
                    " differs in shape or in sparse dimensions from this rank's ", own.sizes()));
    }
    counts.push_back(table[rank][0]);
  }
  return counts;
}

}  // namespace

// It blocks, and works on the CPU, since each step's sizes come from the one before.
WorkPtr Backend::allreduce_sparse(Tensors& tensors, const c10d::AllreduceOptions& options) {
  Call call(*this, {"sparse_all_reduce", c10d::OpType::_ALLREDUCE_SPARSE},
            Timing{options.timeout, /*asyncOp=*/false}, tensors);
  const c10d::ReduceOp::RedOpType op = options.reduceOp;
  TORCH_CHECK(
      op == c10d::ReduceOp::SUM || op == c10d::ReduceOp::AVG || op == c10d::ReduceOp::PREMUL_SUM,
      "sparse tensors can be reduced only by SUM, AVG or PREMUL_SUM");
  const at::AutoDispatchBelowADInplaceOrView unseen;
  const at::Tensor own = only(tensors).cpu().coalesce();
  at::Tensor values = own._values();
  if (op == c10d::ReduceOp::PREMUL_SUM) {
    values = values.clone().mul_(premul_factor(options.reduceOp).cpu());
  }

  const std::vector<int64_t> counts = count_entries(call, own, *group(), size_);
  const at::Tensor indices = gather_rows(call, own._indices().t(), counts).t().contiguous();
  values = gather_rows(call, values, counts);
  const at::Tensor sum =
      at::_sparse_coo_tensor_unsafe(indices, values, own.sizes(), own.options()).coalesce();
  if (op == c10d::ReduceOp::AVG) {
    using Rounding = std::optional<std::string_view>;
    sum._values().div_(
        size_, at::isIntegralType(own.scalar_type(), true) ? Rounding("trunc") : Rounding());
  }
  tensors[0].copy_(sum.to(tensors[0].device()));
  return call.finish(tensors);
}

}  // namespace convoke::pytorch
