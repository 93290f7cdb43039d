#include "membership/recorder.hpp"

#include <algorithm>

#include "os/per_process.hpp"

namespace convoke {
namespace {

struct Recorders {
  std::mutex mutex;
  std::vector<std::weak_ptr<Recorder>> all;  // oldest first
};

}  // namespace

std::shared_ptr<Recorder> Recorder::create(std::string job_name, std::span<const Member> members,
                                           MemberId self,
                                           std::shared_ptr<const status::CallClock> clock) {
  auto recorder = std::make_shared<Recorder>(std::move(job_name), members, self, std::move(clock));
  auto& recorders = os::per_process<Recorders>();
  const std::lock_guard lock(recorders.mutex);
  std::erase_if(recorders.all, [](const auto& known) { return known.expired(); });
  recorders.all.push_back(recorder);
  return recorder;
}

Recorder::Recorder(std::string job_name, std::span<const Member> members, MemberId self,
                   std::shared_ptr<const status::CallClock> clock)
    : job_name_(std::move(job_name)), clock_(std::move(clock)) {
  for (const Member& member : members) processes_.push_back(mix(member.pid, member.host_name));
  shares_process_ = std::ranges::count(processes_, processes_[self]) > 1;
}

void Recorder::update(std::vector<Group> groups, network::PathReadings paths, std::string failure) {
  const std::lock_guard lock(mutex_);
  groups_ = std::move(groups);
  paths_ = std::move(paths);
  failure_ = std::move(failure);
}

std::vector<std::shared_ptr<Recorder>> Recorder::related_recorders() const {
  auto& recorders = os::per_process<Recorders>();
  const std::lock_guard lock(recorders.mutex);
  std::vector<std::shared_ptr<Recorder>> found;
  for (const auto& known : recorders.all) {
    std::shared_ptr<Recorder> other = known.lock();
    const bool is_related =
        other && other->job_name_ == job_name_ && !other->shares_process_ && !shares_process_;
    if (is_related || other.get() == this) found.push_back(std::move(other));
  }
  return found;
}

bool Recorder::leads() const {
  const auto size = [](const auto& recorder) { return recorder->processes_.size(); };
  const std::vector<std::shared_ptr<Recorder>> all = related_recorders();
  return std::ranges::max_element(all, {}, size)->get() == this;
}

void Recorder::observe() {
  for (const auto& recorder : related_recorders()) recorder->observe_own();
}

void Recorder::observe_own() {
  const std::lock_guard lock(mutex_);
  const Time now = Clock::now();
  status::Observation observation{.time = now,
                                  .collectives = clock_->read(LaneId::collectives, now),
                                  .messages = clock_->read(LaneId::messages, now),
                                  .paths = paths_};
  for (const Group& group : groups_) {
    std::optional<status::Progress> progress = group.observer->progress();
    if (!progress) continue;
    if (group.has_failed) {  // its lanes still say what they were doing
      progress->stalls = {};
      progress->is_in_collective = false;
    }
    observation.groups.emplace(group.id, std::move(*progress));
  }
  history_.add(std::move(observation));
}

status::Sample Recorder::sample(Duration window) {
  observe();
  status::Sample sample = own_sample(window);
  for (const auto& other : related_recorders()) {
    if (other.get() == this) continue;
    sample.merge(other->own_sample(window),
                 [&](MemberId member) { return member_in(other->processes_[member]); });
  }
  return sample;
}

status::Sample Recorder::own_sample(Duration window) {
  const std::lock_guard lock(mutex_);
  status::Sample sample = history_.sample(window);
  sample.failure = failure_;
  return sample;
}

MemberId Recorder::member_in(uint64_t process) {
  const std::lock_guard lock(mutex_);
  if (members_.empty()) {
    for (MemberId member = 0; member < std::ssize(processes_); ++member)
      members_[processes_[member]] = member;
  }
  const auto found = members_.find(process);
  return found != members_.end() ? found->second : status::kOtherPeers;
}

}  // namespace convoke
