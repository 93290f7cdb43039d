// Sets up one operation: stages its tensors, and makes one or more of the library's calls.
#pragma once

#include "backend.hpp"

namespace convoke::pytorch {

// What kind of operation it is. Profilers show its name after the backend's.
struct Kind {
  const char* name;
  c10d::OpType type;
  Purpose purpose = Purpose::move;
  bool survives_failure = false;  // it may be made in a group that has failed
};

struct Timing {
  Milliseconds timeout = c10d::kUnsetTimeout;
  bool asyncOp = true;
};

class Call {
 public:
  // `options` is one of c10d's option structs, or a Timing. `shown` is for profilers.
  template <class Options>
  Call(Backend& backend, Kind kind, const Options& options, at::TensorList shown)
      : Call(backend, kind, options.timeout, options.asyncOp, shown) {
    raise_orphaned_failure();  // here, so that the destructor runs and the peers stay in step
  }
  Call(const Call&) = delete;
  ~Call();

  Staging& staging() { return operation_->staging_; }
  Buffer reads(const at::Tensor& tensor) { return staging().add(tensor, Access::read); }
  Buffer writes(const at::Tensor& tensor) { return staging().add(tensor, Access::write); }
  Buffer updates(const at::Tensor& tensor) { return staging().add(tensor, Access::update); }

  // For an operation that treats each element alike: the whole tensor, or its pieces if it is large
  // and a rank of the group stages its tensors. Make one call for each, in order.
  Pieces pieces(const at::Tensor& tensor, Access access);

  // These two take one tensor a rank.
  Buffer reads_blocks(const Tensors& tensors) { return blocks(tensors, Access::read); }
  Buffer writes_blocks(const Tensors& tensors) { return blocks(tensors, Access::write); }

  convoke_op op(const c10d::ReduceOp& op, const Buffer& operand);

  // Notes a message's other end. For a receive, gives the envelope that checks its length, if any.
  void address(std::optional<int> peer, int tag);
  convoke_envelope* expect(std::optional<size_t> count);

  // A blocking call on the CPU runs here, on the caller's thread. Any other starts in `finish`, or
  // later, so counts are passed as vectors.
  template <class Function, class... Arguments>
  void make(Function function, Arguments... arguments) {
    operation_->calls_.push_back([=](convoke_comm* comm, const convoke_options* options) {
      return function(comm, lower(arguments)..., options);
    });
    if (!asynchronous_ && operation_->device().is_cpu()) run();
  }

  WorkPtr finish(Tensors outputs);

 private:
  Call(Backend& backend, Kind kind, Milliseconds timeout, bool asynchronous, at::TensorList shown);

  static const size_t* lower(const std::vector<size_t>& counts) { return counts.data(); }
  static auto lower(const auto& argument) { return argument; }

  void raise_orphaned_failure() const;
  void begin_profile(at::TensorList shown);
  Buffer blocks(const Tensors& tensors, Access access);
  convoke_op prescaled_sum(const c10d::ReduceOp& op, const Buffer& operand);
  void run();
  void start();
  void start_on_stream();
  void track();
  bool is_collective() const { return !c10d::isP2POp(kind_.type); }

  Backend& backend_;
  const Kind kind_;
  const Milliseconds timeout_;
  const bool asynchronous_;
  const std::shared_ptr<Group> group_;
  const Comm comm_;
  const std::shared_ptr<Operation> operation_;
  bool reached_library_ = false;
  bool finished_ = false;
};

// PyTorch passes most arguments as lists of one.
template <class T>
const T& only(const std::vector<T>& list) {
  TORCH_CHECK(list.size() == 1, "expected one tensor or list a process, but got ", list.size());
  return list[0];
}

// Refuses unless `whole` is as large as `count` of `part`, and of its type.
void expect_size(const char* name, const at::Tensor& whole, const at::Tensor& part, int count = 1);
void expect_same_type(const at::Tensor& one, const at::Tensor& other);

bool is_even(const Buffer& blocks);

// The one element by which PREMUL_SUM multiplies.
at::Tensor premul_factor(const c10d::ReduceOp& op);

}  // namespace convoke::pytorch
