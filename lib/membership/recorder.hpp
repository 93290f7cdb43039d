// Keeps one rank's history, for `convoke status`. A process may be a rank of several jobs, since
// PyTorch makes one for each process group. A sample covers them all, or else time in one job's
// calls would look like computing to the others.
#pragma once

#include <mutex>
#include <unordered_map>

#include "membership/group.hpp"
#include "status/history.hpp"

namespace convoke {

// Any thread may use it.
class Recorder {
 public:
  struct Group {
    GroupId id = 0;
    std::shared_ptr<GroupObserver> observer;
    bool has_failed = false;
  };

  static std::shared_ptr<Recorder> create(std::string job_name, std::span<const Member> members,
                                          MemberId self,
                                          std::shared_ptr<const status::CallClock> clock);

  Recorder(std::string job_name, std::span<const Member> members, MemberId self,
           std::shared_ptr<const status::CallClock> clock);

  // Passes in the state that only the job's own control thread may read.
  void update(std::vector<Group> groups, network::PathReadings paths, std::string failure);

  // Whether this job reports for all the process's jobs. The largest does, and of those the oldest.
  bool leads() const;

  // These two cover all the process's jobs.
  void observe();
  status::Sample sample(Duration window);

 private:
  std::vector<std::shared_ptr<Recorder>> related_recorders() const;  // with this one, oldest first
  void observe_own();
  status::Sample own_sample(Duration window);
  MemberId member_in(uint64_t process);

  const std::string job_name_;
  const std::shared_ptr<const status::CallClock> clock_;
  std::vector<uint64_t> processes_;  // a hash of each member's host and id
  bool shares_process_ = false;      // with other ranks of its job; then it covers no other job

  std::mutex mutex_;
  std::vector<Group> groups_;
  network::PathReadings paths_;
  std::string failure_;
  status::History history_{Clock::now()};
  std::unordered_map<uint64_t, MemberId> members_;  // by process; filled on first need
};

}  // namespace convoke
