#include "communicator/operators.hpp"

#include <atomic>
#include <bit>
#include <cstring>

#include "communicator/arguments.hpp"
#include "memory/vendor.hpp"

namespace convoke {
namespace {

// Ids are unique in the process, so that a communicator does not mistake another's operator for its
// own. They wrap, since a program may create an operator for each call.
convoke_op next_id() {
  constexpr convoke_op kFirst = 256;  // leaves room for more built-in ones
  static std::atomic<uint64_t> created = 0;
  return kFirst + static_cast<convoke_op>(created++ % (INT32_MAX - kFirst));
}

[[noreturn]] void refuse_operator(convoke_op op) {
  refuse("operator {} is neither built in nor one of this communicator's", op);
}

}  // namespace

convoke_op Operators::add_callback(convoke_reduce_fn function, void* context, bool commutes) {
  if (function == nullptr) refuse("the operator's function is null");
  return add({commutes ? Call::kCommutingCallback : Call::kOrderedCallback,
              {.callback = function, .context = context}});
}

convoke_op Operators::add_prescaled_sum(const void* factor, convoke_dtype dtype) {
  const TypeInfo& type = checked_type(dtype);
  if (factor == nullptr) refuse("the factor is null");
  Reduction reduction{.dtype = dtype,
                      .kernel = find_reduce_kernel(dtype, CONVOKE_SUM),
                      .scale_kernel = find_scale_kernel(dtype)};
  if (reduction.scale_kernel == nullptr) {
    fail(CONVOKE_ERROR_UNSUPPORTED, "{} has no pre-scaled sum", type.name);
  }
  const std::span bytes(static_cast<const std::byte*>(factor), type.size);
  if (locate("factor", bytes).is_on_gpu()) {
    reduction.factor_on_gpu = bytes.data();
  } else {
    std::memcpy(reduction.factor.data(), factor, type.size);
  }
  return add({Call::kPrescaledSum, reduction});
}

void Operators::remove(convoke_op op) {
  if (is_built_in(op)) refuse("the built-in operator {} cannot be destroyed", kOperatorNames[op]);
  const std::lock_guard lock(mutex_);
  if (created_.erase(op) == 0) refuse_operator(op);
}

uint8_t Operators::resolve(convoke_op op, convoke_dtype dtype, int contributions,
                           Reduction& reduction) const {
  const TypeInfo& type = type_info(dtype);
  auto kind = static_cast<uint8_t>(op);
  if (is_built_in(op)) {
    reduction.op = op;
    reduction.kernel = find_reduce_kernel(dtype, op);
    if (reduction.kernel == nullptr) {
      fail(CONVOKE_ERROR_UNSUPPORTED, "the operator {} is not defined for {}", kOperatorNames[op],
           type.name);
    }
    if (op == CONVOKE_AVG) reduction.divisor = contributions;
  } else {
    const Created created = find(op);
    if (created.kind == Call::kPrescaledSum && created.reduction.dtype != dtype) {
      refuse("the pre-scaled sum was created for {}, not {}",
             type_info(created.reduction.dtype).name, type.name);
    }
    kind = created.kind;
    reduction = created.reduction;
  }
  reduction.dtype = dtype;
  reduction.element_size_log2 = std::countr_zero(type.size);
  return kind;
}

convoke_op Operators::add(const Created& created) {
  const std::lock_guard lock(mutex_);
  convoke_op op = next_id();
  while (!created_.try_emplace(op, created).second) op = next_id();
  return op;
}

Operators::Created Operators::find(convoke_op op) const {
  const std::lock_guard lock(mutex_);
  const auto found = created_.find(op);
  if (found == created_.end()) refuse_operator(op);
  return found->second;
}

}  // namespace convoke
