// The handle of a reduction that a Communicator made. Part of convoke.hpp.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>

#include "../convoke.h"

namespace convoke {
inline namespace v1 {

// A user operator. It must outlive the calls that use it, and keeps its communicator alive.
class Operator {
 public:
  operator convoke_op() const { return state_->id; }

 private:
  friend class Communicator;
  struct State {
    ~State() {
      if (id != 0) convoke_op_destroy(comm.get(), id);
    }
    std::shared_ptr<convoke_comm> comm;
    std::function<convoke_status(const void*, const void*, void*, size_t, convoke_dtype)> combine;
    convoke_op id = 0;
  };
  explicit Operator(std::shared_ptr<convoke_comm> comm) { state_->comm = std::move(comm); }

  std::unique_ptr<State> state_ = std::make_unique<State>();
};

}  // namespace v1
}  // namespace convoke
