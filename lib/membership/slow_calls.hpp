// Logs which ranks are holding up this rank's slow calls.
#pragma once

#include <array>
#include <optional>

#include "membership/open_group.hpp"
#include "membership/root_cause.hpp"

namespace convoke::membership {

class SlowCalls {
 public:
  explicit SlowCalls(const OpenGroup& group) : group_(group) {}

  void add(const FailureReport& report);

  // Logs the call that was added last, once.
  void log(const QueryResult& result);

 private:
  struct Wait {
    Call call;
    Time began;
    Time reported;
  };

  const OpenGroup& group_;
  std::array<std::optional<Wait>, 2> waits_;  // by lane
  std::optional<FailureReport> unlogged_;
};

QueryResult explain_slow_calls(const Snapshot& snapshot);

}  // namespace convoke::membership
