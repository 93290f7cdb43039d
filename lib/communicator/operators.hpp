#pragma once

#include <map>
#include <mutex>

#include "base/call.hpp"
#include "executor/reduction.hpp"

namespace convoke {

// A communicator's operators: the built-in ones, and those that its user creates.
class Operators {
 public:
  convoke_op add_callback(convoke_reduce_fn function, void* context, bool commutes);
  convoke_op add_prescaled_sum(const void* factor, convoke_dtype dtype);
  void remove(convoke_op op);

  // Fills in `reduction` for a call with `contributions` inputs, and returns its Call::op.
  uint8_t resolve(convoke_op op, convoke_dtype dtype, int contributions,
                  Reduction& reduction) const;

 private:
  struct Created {
    uint8_t kind;
    Reduction reduction;
  };

  convoke_op add(const Created& created);
  Created find(convoke_op op) const;

  mutable std::mutex mutex_;
  std::map<convoke_op, Created> created_;
};

}  // namespace convoke
