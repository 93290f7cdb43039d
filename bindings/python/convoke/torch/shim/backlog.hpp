// The process's asynchronous operations that have started and are not settled yet. To settle one
// that has ended is to fill its outputs and record its failure.
//
// A caller who learns that one operation is over may assume the same of others, such as every
// collective before a barrier. So all that have ended are settled before any is reported.
//
// A group's collectives end in order, so only the oldest is looked at. Messages end in any order,
// and may be very many, so each is reported here when it ends.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

namespace convoke::pytorch {

class Group;
class Operation;

class Backlog {
 public:
  using Share = std::shared_ptr<Operation>;

  static Backlog& instance();

  void add(Share operation);
  void note_end(const Share& message);
  void settle_ended();

  // Settles the receives that had ended before this one could match, whose reports may yet be on
  // their way.
  void settle_earlier_receives(const Operation& receive);
  void remove_message(const Operation& message);

  // A call that must end before its group does: a collective, or else a message that a stream waits
  // for. Null if there is none. With no group, it is of any.
  Share oldest_due(const Group* group = nullptr);
  std::vector<Share> all();

 private:
  // The group, the source (or kSent), the tag, and the order of posting.
  using MessageKey = std::tuple<const Group*, int, int, uint64_t>;

  static constexpr int kSent = -2;

  static MessageKey key_of(const Operation& message);
  Share find_ended();
  void remove(const Share& operation);
  Share first_receive(const Group& group, int source, int tag);

  std::mutex mutex_;
  std::map<const Group*, std::deque<Share>> collectives_;  // no queue is empty
  std::map<MessageKey, Share> messages_;
  std::deque<Share> ended_messages_;
};

}  // namespace convoke::pytorch
