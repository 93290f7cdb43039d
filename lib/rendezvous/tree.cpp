#include "rendezvous/tree.hpp"

#include "network/neighbours.hpp"

namespace convoke::rendezvous {
namespace {

using network::is_link_distance;
using network::next_distance;

int distance_to_parent(int position, int size) {
  int distance = 1;
  for (int next = 2; is_link_distance(next, size) && position % next == 0;
       next = next_distance(next, size)) {
    distance = next;
  }
  return distance;
}

// If some pairs may be cut off, as in `convoke probe`, every rank hangs from the root so that it
// needs to reach only that. The size is limited by the root's descriptors.
bool is_flat(const JoinOptions& options) {
  constexpr int kLargestFlatTree = 256;
  return !options.needs_every_link && options.size <= kLargestFlatTree;
}

int parent_in(const JoinOptions& options, int root) {
  const bool hangs_from_root = is_flat(options) && options.rank != root;
  return hangs_from_root ? root : parent_of(options.rank, root, options.size);
}

std::vector<int> children_in(const JoinOptions& options, int root) {
  if (!is_flat(options)) return children_of(options.rank, root, options.size);
  std::vector<int> children;
  for (int rank = 0; rank < options.size && options.rank == root; ++rank) {
    if (rank != root) children.push_back(rank);
  }
  return children;
}

}  // namespace

int parent_of(int rank, int root, int size) {
  if (rank == root) return -1;
  return (rank + size - distance_to_parent((rank + size - root) % size, size)) % size;
}

// The largest subtree comes first.
std::vector<int> children_of(int rank, int root, int size) {
  std::vector<int> children;
  for (int distance = 1; is_link_distance(distance, size);
       distance = next_distance(distance, size)) {
    const int other = (rank + distance) % size;
    if (parent_of(other, root, size) == rank) children.insert(children.begin(), other);
  }
  return children;
}

Tree::Tree(TreeLinks& links, const MeetingClock& clock, const JoinOptions& options, int root)
    : links_(links),
      clock_(clock),
      parent_(parent_in(options, root)),
      children_(children_in(options, root)) {}

void Tree::receive() {
  while (!is_released_) {
    const std::optional<std::pair<int, Message>> received = links_.receive();
    if (!received) return;
    const auto& [sender, message] = *received;
    if (const auto* failure = std::get_if<Error>(&message)) {
      has_heard_of_failure_ = true;
      throw Error(*failure);
    }
    if (sender != parent_) {
      std::erase(unfinished_, sender);
    } else if (const auto* job = std::get_if<JobPtr>(&message)) {
      job_ = *job;
    } else {
      is_released_ = true;
    }
  }
}

void Tree::pass_down(JobPtr job, Duration max_wait) {
  job_ = std::move(job);
  max_wait_ = max_wait;
  passed_down_ = clock_.now();
  deadline_ = clock_.request_deadline();
  for (const int child : children_) {
    links_.dial(child, job_->addresses[child]);
    links_.send(child, job_);
  }
}

// A child that has been reached gets twice the time, since it may be about to name a rank below it.
Async<bool> Tree::await_subtree(Time until) {
  const Time reach_by = std::min(passed_down_ + max_wait_, deadline_);
  const Time finish_by = reach_by + (reach_by - passed_down_);
  for (receive(); !unfinished_.empty(); receive()) {
    const Time now = clock_.now();
    if (now >= reach_by) {
      if (std::optional<Error> unreached = links_.find_unreached(unfinished_))
        throw Error(*unreached);
    }
    if (now >= finish_by) {
      std::ranges::sort(unfinished_);
      throw Error(CONVOKE_ERROR_TIMEOUT,
                  text("{} came to the store, but had not passed the ranks' addresses on {} later",
                       name_ranks(unfinished_), describe(now - passed_down_)),
                  unfinished_);
    }
    if (now >= until) co_return false;
    co_await links_.wait(std::min(until, now < reach_by ? reach_by : finish_by));
  }
  co_return true;
}

// It stops accepting first, since any later connection is meant for the control thread.
Async<> Tree::finish() {
  links_.stop_accepting();
  const Message done = Done();
  if (parent_ >= 0) {
    links_.send(parent_, done);
    const Time limit = after(clock_.now(), 3 * std::min(max_wait_, deadline_ - passed_down_));
    for (receive(); !is_released_; receive()) {
      if (clock_.now() >= limit) {
        throw Error(CONVOKE_ERROR_TIMEOUT,
                    text("rank {} fell silent while the ranks' addresses spread", parent_),
                    {parent_});
      }
      co_await links_.wait(limit);
    }
  }
  for (const int child : children_) links_.send(child, done);
}

void Tree::flood(const Error& failure) {
  if (parent_ >= 0) links_.send(parent_, failure);
  for (const int child : children_) links_.send(child, failure);
}

}  // namespace convoke::rendezvous
