// Logs whom this rank's slow calls really wait for.
#pragma once

#include <array>
#include <optional>

#include "membership/evidence.hpp"
#include "membership/open_group.hpp"

namespace convoke::membership {

class SlowCalls {
 public:
  explicit SlowCalls(const OpenGroup& group) : group_(group) {}

  void add(const FailureReport& report);

  // Logs the call that was added last, once.
  void log(const Finding& finding);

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

Finding explain_slow_calls(const Evidence& evidence);

}  // namespace convoke::membership
