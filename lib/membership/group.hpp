// The interface between a communicator and the control thread. A member is a rank of the job's root
// communicator. A group is any communicator's members, and ranks here are ranks in that group.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "base/call.hpp"
#include "base/error.hpp"
#include "base/time.hpp"
#include "base/types.hpp"
#include "network/connection.hpp"
#include "network/member.hpp"
#include "status/progress.hpp"

namespace convoke {

// What a rank has been doing in a group.
struct Activity {
  std::vector<Call> recent_calls;  // its last collectives, oldest first, refused ones included
  uint64_t finished = 0;           // the last sequence number that it has finished
  std::vector<int> waiting_for;    // the ranks that it is blocked on, in any lane
};

// How far a rank has come in a group's calls of convoke_comm_agree.
struct AgreementStatus {
  uint64_t finished = 0;   // how many have returned a result
  bool ok = false;         // the last result
  bool under_way = false;  // it has begun the next one
};

// What a rank has seen go wrong. The control plane finds the cause.
struct FailureReport {
  // In rising order of severity, which is how directly each points to a cause.
  enum class Kind : uint8_t {
    slow,      // `call` has long been waiting for `ranks`; a failure only if calls differ
    deadline,  // `call` has passed its deadline, waiting for `ranks` (none: for any source)
    closed,    // `call` needs more from ranks[0], whose connection has closed or who has departed
    mismatch,  // ranks[0] sent a message that does not belong to `call`
  };

  Kind kind = Kind::closed;
  Call call;
  std::vector<int> ranks;
  std::string detail;  // a clause that adds what this rank knows, or empty
};

// How soon every rank hears of the failure, after a report that is not `slow`.
constexpr Duration longest_diagnosis(int ranks) {
  return std::chrono::milliseconds(700) + ranks * std::chrono::microseconds(40);
}

// Why a group is unusable.
struct Failure {
  // The message is a clause that starts with the ranks at fault, to follow "<call> failed: ".
  Error error;
  // Collectives before this one may still finish, since the failure came after them. 0: none may.
  uint64_t first_sequence = 0;
};

// A communicator. It is called on the control thread, and does not block.
class GroupObserver {
 public:
  virtual ~GroupObserver() = default;

  virtual Activity activity() const = 0;
  virtual AgreementStatus agreement_status() const = 0;

  // For `convoke status`. Nothing once the communicator has closed.
  virtual std::optional<status::Progress> progress() const { return std::nullopt; }

  // At most once for each lane and rank, whichever side asked for it.
  virtual void on_connection(LaneId lane, int rank, Connection connection) = 0;

  // The rank has closed the group, or its process has ended; `orderly` if it said goodbye. That is
  // not a failure unless a call needs the rank. It comes after every on_connection for that rank.
  virtual void on_departure(int rank, bool orderly) = 0;

  // At most once.
  virtual void on_failure(const Failure& failure) = 0;
};

// The group that a shrink agreed on.
struct Survivors {
  GroupId id = 0;
  std::vector<MemberId> members;
};

using ShrinkCallback = std::function<void(std::variant<Survivors, Error>)>;
using AgreementCallback = std::function<void(std::variant<bool, Error>)>;

}  // namespace convoke
