#include "call.hpp"

#include <ATen/ThreadLocalState.h>
#include <ATen/record_function.h>

#include <algorithm>

namespace convoke::pytorch {

Call::Call(Backend& backend, Kind kind, Milliseconds timeout, bool asynchronous,
           at::TensorList shown)
    : backend_(backend),
      kind_(kind),
      timeout_(timeout == c10d::kUnsetTimeout ? backend.timeout_.load() : timeout),
      asynchronous_(asynchronous),
      comm_(backend.group_->share()),
      operation_(std::make_shared<Operation>(backend.group_, kind.name, kind.purpose)) {
  if (is_collective()) ++backend.collectives_;
  if (at::hasCallbacks()) begin_profile(shown);
}

Call::~Call() {
  for (const convoke_op op : own_ops_) convoke_op_destroy(comm_.get(), op);
  if (finished_) return;
  // A call with no type is refused, but takes its turn. No peer's call then meets our next one.
  if (is_collective() && !reached_library_) convoke_broadcast(comm_.get(), nullptr, 0, {}, 0, {});
  operation_->staging_.cancel_deliveries();
  operation_->abandon();
}

convoke_op Call::op(const c10d::ReduceOp& op, const Buffer& operand) {
  // clang-format off
  switch (op.op_) {
    case c10d::ReduceOp::SUM: return CONVOKE_SUM;
    case c10d::ReduceOp::AVG: return CONVOKE_AVG;
    case c10d::ReduceOp::PRODUCT: return CONVOKE_PROD;
    case c10d::ReduceOp::MIN: return CONVOKE_MIN;
    case c10d::ReduceOp::MAX: return CONVOKE_MAX;
    case c10d::ReduceOp::BAND: return CONVOKE_BAND;
    case c10d::ReduceOp::BOR: return CONVOKE_BOR;
    case c10d::ReduceOp::BXOR: return CONVOKE_BXOR;
    case c10d::ReduceOp::PREMUL_SUM: return prescaled_sum(op, operand);
    default: TORCH_CHECK(false, "there is no ReduceOp ", static_cast<int>(op.op_));
  }
  // clang-format on
}

convoke_envelope* Call::expect(const Buffer& buffer) {
  operation_->expected_count_ = buffer.count;
  return &operation_->envelope_;
}

WorkPtr Call::finish(Tensors outputs) {
  Operation& operation = *operation_;
  operation.outputs_ = std::move(outputs);
  if (operation.device().is_cuda() && (!asynchronous_ || staging().must_deliver())) {
    operation.hold_current_stream();
    staging().deliver();
    operation.delivered_.emplace(at::kCUDA).record(operation.current_stream());
  }
  finished_ = true;
  if (operation.requests_.empty()) {
    operation.wait(std::nullopt);
  } else if (operation.end_profile_) {
    operation.watch();  // so that the event ends with the operation, not with its wait
  }
  backend_.note(operation_, is_collective());
  return c10::make_intrusive<Work>(backend_.getRank(), kind_.type, backend_.collectives_.load(),
                                   Operations{operation_});
}

void Call::begin_profile(at::TensorList shown) {
  auto event = std::make_shared<at::RecordFunction>(at::RecordScope::USER_SCOPE);
  if (!event->isActive()) return;
  const std::vector<c10::IValue> inputs(shown.begin(), shown.end());
  event->_setAsync();
  event->before(std::string("convoke:") + kind_.name,
                c10::ArrayRef<const c10::IValue>(inputs.data(), inputs.size()));
  operation_->end_profile_ = at::wrapPropagateTLSState([event] { event->end(); });
}

Buffer Call::blocks(const Tensors& tensors, Access access) {
  TORCH_CHECK(std::ssize(tensors) == backend_.getSize(), kind_.name, " needs a list of ",
              backend_.getSize(), " tensors, one a rank, but got ", tensors.size());
  return staging().add_joined(tensors, access);
}

convoke_op Call::prescaled_sum(const c10d::ReduceOp& op, const Buffer& operand) {
  const at::Tensor given = premul_factor(op);
  const at::Tensor factor = given.to(operand.tensor.scalar_type(), false, /*copy=*/true);
  TORCH_CHECK(factor.is_floating_point() || factor.is_complex() ||
                  factor.to(given.scalar_type()).equal(given),
              "the factor of PREMUL_SUM is not a value of the tensor's type, ",
              factor.scalar_type());
  // The library reads a device's factor when the call starts, which only a stream can order.
  const at::Tensor placed = factor.device() == staging().device() ? factor : factor.cpu();
  staging().keep(placed);
  convoke_op sum = 0;
  backend_.group_->check(
      convoke_op_create_prescaled_sum(comm_.get(), placed.data_ptr(), operand.dtype, &sum));
  return own_ops_.emplace_back(sum);
}

convoke_options Call::prepare(convoke_request** request) {
  convoke_options options = options_with(timeout_);
  const bool on_gpu = operation_->device().is_cuda();
  if (asynchronous_ || on_gpu) options.request = request;
  if (on_gpu) {
    options.flags |= CONVOKE_OPTION_AFTER_STREAM;
    options.stream = operation_->current_stream().native_handle();
  } else if (!is_collective()) {
    operation_->patience_ = Milliseconds(std::exchange(options.timeout_ms, CONVOKE_NO_TIMEOUT));
  }
  reached_library_ = true;
  return options;
}

at::Tensor premul_factor(const c10d::ReduceOp& op) {
  const auto* factor = static_cast<const c10d::PreMulSumSupplement*>(op.supplement_.get());
  TORCH_CHECK(factor != nullptr, "PREMUL_SUM needs a factor");
  if (factor->tensor_factor.defined()) return factor->tensor_factor.detach().reshape({});
  return at::scalar_tensor(factor->double_factor, at::kDouble);
}

void expect_same_type(const at::Tensor& one, const at::Tensor& other) {
  TORCH_CHECK(one.scalar_type() == other.scalar_type(), "one call has tensors of type ",
              one.scalar_type(), " and ", other.scalar_type());
}

void expect_size(const char* name, const at::Tensor& whole, const at::Tensor& part, int count) {
  expect_same_type(whole, part);
  TORCH_CHECK(whole.numel() == part.numel() * count, name, " has ", whole.numel(),
              " elements, but must have ", part.numel() * count);
}

bool is_even(const Buffer& blocks) {
  return std::ranges::count(blocks.counts, blocks.counts[0]) == std::ssize(blocks.counts);
}

}  // namespace convoke::pytorch
