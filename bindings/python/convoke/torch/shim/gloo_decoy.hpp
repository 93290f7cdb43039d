// DDP's logger casts any backend that is registered as Gloo's to ProcessGroupGloo, unchecked, and
// reads `options_->threads` from it. Convoke's is registered so when it stands in for Gloo, and
// also by shrink_group. This base class makes that read give zero: wherever ProcessGroupGloo keeps
// `options_` among its first members, a pointer to zeros lies there.
#pragma once

#include <array>
#include <torch/csrc/distributed/c10d/Backend.hpp>

namespace convoke::pytorch {

class GlooDecoy : public c10d::Backend {
 protected:
  GlooDecoy(int rank, int size) : c10d::Backend(rank, size) { members_.fill(kZeros.data()); }

 private:
  static constexpr std::array<int, 256> kZeros = {};

  std::array<const int*, 32> members_;
};

}  // namespace convoke::pytorch
