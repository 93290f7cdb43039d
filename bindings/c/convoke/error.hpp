// Statuses as exceptions, and back. Part of convoke.hpp.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "../convoke.h"

namespace convoke {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(convoke_status status, const std::string& message, std::vector<int> ranks_at_fault = {})
      : std::runtime_error(message), status_(status), ranks_at_fault_(std::move(ranks_at_fault)) {}

  convoke_status status() const noexcept { return status_; }
  const std::vector<int>& ranks_at_fault() const noexcept { return ranks_at_fault_; }

 private:
  convoke_status status_;
  std::vector<int> ranks_at_fault_;
};

namespace detail {

inline std::optional<Error> failure_in(const convoke_outcome& outcome) {
  if (outcome.status == CONVOKE_OK || outcome.status == CONVOKE_PENDING) return std::nullopt;
  const int* ranks = outcome.ranks_at_fault;
  return Error(outcome.status, outcome.message, {ranks, ranks + outcome.fault_count});
}

inline void check(convoke_status status) {
  if (status == CONVOKE_OK) return;
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_last_outcome(&outcome);
  throw failure_in(outcome).value_or(Error(status, convoke_last_error()));
}

// No exception may pass through the library.
template <class Body>
convoke_status guarded(Body body) noexcept {
  try {
    return body();
  } catch (...) {
    return CONVOKE_ERROR_SYSTEM;
  }
}

}  // namespace detail

}  // namespace v1
}  // namespace convoke
