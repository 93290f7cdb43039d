// Keeps track of the failures that the program has not seen, so that none passes in silence.
//
// A call on a stream fails after its wait has returned, and a dropped Work has nobody to tell.
#pragma once

#include <c10/util/Exception.h>

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace convoke::pytorch {

// It counts as seen once its message has been read. PyTorch reads it to raise it in Python, whether
// from a call, a Work, a future or a backward pass.
class Failure final : public c10::DistBackendError {
 public:
  // All the calls that fail with one communicator share a flag, so it is enough to see one.
  using SeenFlag = std::shared_ptr<std::atomic<bool>>;
  static SeenFlag new_flag() { return std::make_shared<std::atomic<bool>>(false); }

  explicit Failure(const std::string& message, SeenFlag seen = new_flag());

  const char* what() const noexcept override;
  const char* what_without_backtrace() const noexcept override;

  void mark_seen() const { *seen_ = true; }
  bool is_seen() const { return *seen_; }
  bool is_same_as(const Failure& other) const { return seen_ == other.seen_; }

 private:
  SeenFlag seen_;
};

class UnseenFailures {
 public:
  using GroupId = uint64_t;

  static UnseenFailures& instance();

  // A failure is orphaned if no Work or future is left to raise it. It may be added again.
  void add(GroupId group, const Failure& failure, bool is_orphaned);

  // These two give the group's oldest. What they give counts as seen.
  std::optional<Failure> take(GroupId group) { return take(group, /*only_orphaned=*/false); }
  std::optional<Failure> take_orphaned(GroupId group) { return take(group, true); }

  // Has the process print those that are left at its exit, and end with status 1 in place of 0.
  static void report_at_exit();

 private:
  struct Entry {
    GroupId group;
    Failure failure;
    bool is_orphaned;
  };

  std::optional<Failure> take(GroupId group, bool only_orphaned);
  void forget_seen();
  bool print_all();

  std::atomic<bool> is_empty_ = true;  // lets the common case skip the lock
  std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace convoke::pytorch
