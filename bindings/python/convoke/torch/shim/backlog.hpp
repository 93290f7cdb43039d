// The process's asynchronous operations that have started and are not settled yet.
//
// Whatever tells a caller that one operation is over also tells it of others, such as every
// collective before a barrier. So all that have ended are settled before any is reported.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace convoke::pytorch {

class Group;
class Operation;

class Backlog {
 public:
  using Share = std::shared_ptr<Operation>;

  static Backlog& instance();

  void add(Share operation);
  void settle_ended();

  // Null if there is none. With no group, it is of any.
  Share oldest_collective(const Group* group = nullptr);
  std::vector<Share> all();

 private:
  static const void* queue_of(const Operation& operation);
  Share find_ended();
  void remove(const Share& operation);

  std::mutex mutex_;
  // A group's collectives end in order, so they share a queue. Each message has its own.
  std::map<const void*, std::deque<Share>> queues_;
};

}  // namespace convoke::pytorch
