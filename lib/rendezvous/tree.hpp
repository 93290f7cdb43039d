// The tree down which the address table spreads. Its root is the coordinator. Each rank passes the
// table to its children, and tells its parent once its whole subtree has it. The root then releases
// everyone. A failure floods the tree, so all ranks give the same cause.
//
// A parent dials its children. A child that its parent cannot reach dials it instead.
#pragma once

#include "network/dial.hpp"
#include "network/listeners.hpp"
#include "rendezvous/meeting_clock.hpp"
#include "rendezvous/records.hpp"

namespace convoke::rendezvous {

// A rank's connections to its parent and children. A simulation provides them in the tests.
class TreeLinks {
 public:
  virtual ~TreeLinks() = default;

  // It keeps trying until there is a link.
  virtual void dial(int rank, const network::AddressEntry& entry) = 0;

  // The message waits until there is a link.
  virtual void send(int rank, const Message& message) = 0;

  // The next message with its sender, if any. A link that closes, or a rank that can never be
  // reached, appears as an Error message.
  virtual std::optional<std::pair<int, Message>> receive() = 0;

  // It ends early if something has arrived since the last wait.
  virtual Async<> wait(Time until) = 0;

  // An error that names those of `ranks` that were dialled and are not connected, if there are any.
  virtual std::optional<Error> find_unreached(const std::vector<int>& ranks) const = 0;

  virtual void stop_accepting() = 0;
};

// The TreeLinks that use real sockets. `book` holds this rank's own addresses.
std::unique_ptr<TreeLinks> make_tree_links(network::EventLoop& loop,
                                           const network::Identity& identity,
                                           network::AddressBook book,
                                           const network::Listeners& listeners,
                                           Duration peer_timeout);

// Counting from the root, a rank's parent is d below it, where d is the longest link distance
// (network/neighbours.hpp) that divides its number. So a subtree is a range of ranks, and most
// links stay within a host.
int parent_of(int rank, int root, int size);
std::vector<int> children_of(int rank, int root, int size);

class Tree {
 public:
  Tree(TreeLinks& links, const MeetingClock& clock, const JoinOptions& options, int root);

  int parent() const { return parent_; }
  const JobPtr& job() const { return job_; }
  bool has_heard_of_failure() const { return has_heard_of_failure_; }

  // Handles the messages that have come. If one is a failure, it throws that.
  void receive();

  // Sends the table to the children, each of which may take `max_wait` to be reached.
  void pass_down(JobPtr job, Duration max_wait);

  // False if `until` came before the whole subtree had the table.
  Async<bool> await_subtree(Time until);

  // Tells the parent that the subtree has the table, waits to be released, and releases the
  // children.
  Async<> finish();

  void flood(const Error& failure);

 private:
  TreeLinks& links_;
  const MeetingClock& clock_;
  const int parent_;  // -1 at the root
  const std::vector<int> children_;

  JobPtr job_;
  Duration max_wait_ = {};
  Time passed_down_;
  Time deadline_;
  std::vector<int> unfinished_ = children_;
  bool is_released_ = false;
  bool has_heard_of_failure_ = false;
};

}  // namespace convoke::rendezvous
