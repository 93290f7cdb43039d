// What `convoke status` shows. Part of convoke.hpp.
#pragma once

#include <memory>

#include "../convoke.h"
#include "communicator.hpp"
#include "error.hpp"

namespace convoke {
inline namespace v1 {

// The pointers in what it returns live as long as it does.
class JobStatus {
 public:
  explicit JobStatus(const Communicator& communicator) {
    convoke_job_status* status = nullptr;
    detail::check(convoke_job_status_create(communicator.handle(), &status));
    handle_.reset(status, convoke_job_status_destroy);
  }

  convoke_verdict verdict() const {
    convoke_verdict verdict = CONVOKE_VERDICT_INIT;
    detail::check(convoke_job_status_verdict(handle(), &verdict));
    return verdict;
  }

  convoke_rank_status rank(int rank) const {
    convoke_rank_status figures = CONVOKE_RANK_STATUS_INIT;
    detail::check(convoke_job_status_rank(handle(), rank, &figures));
    return figures;
  }

  convoke_rail_status rail(int rank, int rail) const {
    convoke_rail_status figures = CONVOKE_RAIL_STATUS_INIT;
    detail::check(convoke_job_status_rail(handle(), rank, rail, &figures));
    return figures;
  }

  convoke_job_status* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<convoke_job_status> handle_;
};

}  // namespace v1
}  // namespace convoke
