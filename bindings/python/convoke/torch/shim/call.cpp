#include "call.hpp"

#include <ATen/ThreadLocalState.h>
#include <ATen/record_function.h>

#include <algorithm>

#include "backlog.hpp"
#include "devices.hpp"
#include "graphs.hpp"

namespace convoke::pytorch {

Call::Call(Backend& backend, Kind kind, Milliseconds timeout, bool asynchronous,
           at::TensorList shown)
    : backend_(backend),
      kind_(kind),
      timeout_(timeout == c10d::kUnsetTimeout ? backend.timeout_.load() : timeout),
      asynchronous_(asynchronous),
      group_(backend.group()),
      comm_(group_->share()),
      operation_(std::make_shared<Operation>(group_, kind.name, kind.purpose, is_collective())) {
  if (is_collective() && !asynchronous) group_->await_my_turn();
  if (is_collective()) ++backend.collectives_;
  if (at::hasCallbacks()) begin_profile(shown);
}

Call::~Call() {
  if (finished_) return;
  operation_->has_thrown_ = true;
  operation_->staging_.cancel_deliveries();
  if (is_collective() && !reached_library_) {
    // The library refuses a call with no type, but counts it. So the peers' call is not matched
    // with this rank's next one.
    const auto skip = [group = group_] {
      convoke_broadcast(group->share_if_open().get(), nullptr, 0, {}, 0, {});
    };
    Sequence& sequence = group_->sequence();
    sequence.is_my_turn() ? skip() : sequence.defer(skip);
  }
  operation_->abandon();
}

void Call::raise_orphaned_failure() const {
  if (kind_.survives_failure) return;
  if (const auto failure = UnseenFailures::instance().take_orphaned(group_->id())) throw *failure;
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

void Call::address(std::optional<int> peer, int tag) {
  static std::atomic<uint64_t> turns = 0;
  operation_->peer_ = peer;
  operation_->tag_ = tag;
  operation_->turn_ = turns++;
}

convoke_envelope* Call::expect(std::optional<size_t> count) {
  operation_->is_receive_ = true;
  operation_->expected_count_ = count;
  return &operation_->envelope_;
}

WorkPtr Call::finish(Tensors outputs) {
  Operation& operation = *operation_;
  if (operation.calls_.empty()) {
    operation.wait(std::nullopt);
  } else if (staging().is_on_stream()) {
    start_on_stream();
    track();
  } else if (is_collective() && staging().goes_through_host()) {
    operation.options_ = options_with(timeout_);
    operation.start_after_downloads();
  } else if (is_collective() && !group_->sequence().is_my_turn()) {
    operation.options_ = options_with(timeout_);
    operation.start_in_its_turn();
  } else {
    start();
    track();
  }
  finished_ = true;
  if (!asynchronous_ && staging().goes_through_host()) {
    operation.await_or_abort();
    operation.wait(std::nullopt);
  }
  Work::Parts parts;
  backend_.note(parts.emplace_back(Work::Part{operation_, std::move(outputs)}));
  return c10::make_intrusive<Work>(backend_.getRank(), kind_.type, backend_.collectives_.load(),
                                   std::move(parts));
}

void Call::run() {
  start();
  operation_->await_or_abort();
  group_->check(convoke_request_test(operation_->requests_.back()));
}

void Call::start() {
  Operation& operation = *operation_;
  operation.options_ = options_with(timeout_);
  if (!is_collective()) {
    operation.patience_ =
        Milliseconds(std::exchange(operation.options_.timeout_ms, CONVOKE_NO_TIMEOUT));
  } else if (!asynchronous_) {
    operation.options_.flags |= CONVOKE_OPTION_AWAITED;
  }
  reached_library_ = true;
  operation.start();
}

// A blocking call makes its stream wait (holds it) and not the host, so it can be captured in a
// graph. A collective whose results must be copied holds it too, since its outputs must be filled
// before a later one's.
void Call::start_on_stream() {
  Operation& operation = *operation_;
  // It cannot be deferred, since it follows what is on the stream now.
  if (is_collective()) group_->await_my_turn();
  Backlog::instance().settle_ended();  // since the host may never wait for any of them
  raise_orphaned_failure();
  if (const auto failure = group_->failure()) throw *failure;

  const bool holds = !asynchronous_ || (is_collective() && staging().must_deliver());
  const c10::Stream stream = current_stream(operation.device());
  const OnDevice on_device(stream);
  operation.options_ = options_with(timeout_);
  operation.order_.emplace(stream, holds, operation.options_);
  reached_library_ = true;
  operation.start();
  if (!holds) return;
  // Before 2.12, PyTorch cannot say that a stream is being captured. The request then ends at once.
  if (operation.has_ended()) expect_replays(group_);
  operation.order_current_stream(/*is_held=*/true);
}

// Sees to it that the outputs are filled, and a profiler's event ends, even if nobody waits.
void Call::track() {
  Operation& operation = *operation_;
  if (is_collective()) Backlog::instance().add(operation_);
  const bool host_delivers = staging().must_deliver() && !staging().is_on_stream();
  if (host_delivers || operation.end_profile_) operation.watch();
}

void Call::begin_profile(at::TensorList shown) {
  auto event = std::make_shared<at::RecordFunction>(at::RecordScope::USER_SCOPE);
  if (!event->isActive()) return;
  const std::vector<c10::IValue> inputs(shown.begin(), shown.end());
  event->_setAsync();
  event->before(c10::str(backend_.getBackendName(), ":", kind_.name),
                c10::ArrayRef<const c10::IValue>(inputs.data(), inputs.size()));
  operation_->end_profile_ = at::wrapPropagateTLSState([event] { event->end(); });
}

Pieces Call::pieces(const at::Tensor& tensor, Access access) {
  const bool is_pipelined = group_->pipelines(tensor.numel() * tensor.element_size());
  return is_pipelined ? staging().add_in_pieces(tensor, access)
                      : Pieces{staging().add(tensor, access)};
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
  const at::Tensor placed =
      staging().is_on_stream() && factor.device() == staging().device() ? factor : factor.cpu();
  staging().keep(placed);
  convoke_op sum = 0;
  group_->check(
      convoke_op_create_prescaled_sum(comm_.get(), placed.data_ptr(), operand.dtype, &sum));
  return operation_->own_ops_.emplace_back(sum);
}

at::Tensor premul_factor(const c10d::ReduceOp& op) {
  const auto* factor = static_cast<const PreMulSumFactor*>(op.supplement_.get());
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
