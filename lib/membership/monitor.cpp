#include "membership/monitor.hpp"

#include "base/log.hpp"
#include "base/random.hpp"
#include "membership/surveys.hpp"

namespace convoke {
namespace {

using namespace std::chrono_literals;
using membership::Presence;

// All samples meet on one rank, so those of a large job are shorter and rarer.
constexpr size_t kLargestSmallJob = 1024;
constexpr size_t kPathsInSmallJob = 8;
constexpr size_t kPathsInLargeJob = 3;
constexpr Duration kShortestCheckInterval = 10s;
constexpr Duration kCheckIntervalPerRank = 2ms;

constexpr size_t kLongestFailure = 1000;

status::SocketName socket_name(const Monitor::Setup& setup) {
  const auto salt = deserialize<uint64_t>(random_bytes(sizeof(uint64_t)));
  const uint64_t job = setup.members.size() > 1 ? setup.job : salt;  // a job of one rank has no id
  return {job, status::SocketName::hash_of(job, setup.job_name), setup.self,
          static_cast<int>(setup.members.size()), salt};
}

convoke_rank_state state_of_silent(Presence presence) {
  if (presence == Presence::left) return CONVOKE_RANK_LEFT;
  if (presence == Presence::disconnected) return CONVOKE_RANK_UNREACHABLE;
  return presence == Presence::present ? CONVOKE_RANK_STOPPED : CONVOKE_RANK_DEAD;
}

}  // namespace

Monitor::Monitor(Setup setup)
    : setup_(std::move(setup)),
      recorder_(Recorder::create(setup_.job_name, setup_.members, setup_.self, setup_.clock)),
      socket_name_(socket_name(setup_)),
      observer_(setup_.loop.spawn(keep_observing())),
      checker_(setup_.loop.spawn(keep_checking())) {
  setup_.membership.surveys().answer_with(
      [this](Duration window) { return serialize(sample(window)); });
  lead_or_follow();
}

void Monitor::survey(std::chrono::seconds window, Duration max_wait, status::ReportCallback done) {
  setup_.membership.survey(window, max_wait, [this, done = std::move(done)](const auto& samples) {
    done(make_report(samples));
  });
}

// It wakes on multiples of the interval, as failover's checks do, so the thread wakes once for
// both.
Async<> Monitor::keep_observing() {
  while (true) {
    co_await setup_.loop.sleep_until(next_multiple(setup_.interval, Clock::now()));
    update_recorder();
    lead_or_follow();
    if (recorder_->leads()) recorder_->observe();
  }
}

// A rank that is out of descriptors does without the socket until it has one.
void Monitor::lead_or_follow() try {
  if (!recorder_->leads()) return service_.reset();
  if (service_) return;
  service_.emplace(setup_.loop, socket_name_,
                   std::bind_front(&Monitor::survey, this, status::kStatusWindow));
} catch (const Error& error) {
  log(CONVOKE_LOG_DEBUG, "rank {} cannot answer `convoke status`: {}", setup_.self, error.message);
}

Async<> Monitor::keep_checking() {
  const Duration interval = std::max<Duration>(kShortestCheckInterval,
                                               std::ssize(setup_.members) * kCheckIntervalPerRank);
  co_await setup_.loop.sleep_until(from_now(status::kWarningWindow));
  while (setup_.members.size() > 1) {
    if (recorder_->leads() && is_first_present() && log_enabled(CONVOKE_LOG_WARNING)) {
      survey(status::kWarningWindow, interval / 2,
             std::bind_front(&Monitor::warn_of_slowdown, this));
    }
    co_await setup_.loop.sleep_until(from_now(interval));
  }
}

void Monitor::update_recorder() {
  const membership::Surveys& surveys = setup_.membership.surveys();
  recorder_->update(surveys.groups(), setup_.connections.read_paths(),
                    surveys.failure().substr(0, kLongestFailure));
}

status::Sample Monitor::sample(Duration window) {
  update_recorder();
  status::Sample sample = recorder_->sample(window);
  sample.shorten(setup_.members.size() <= kLargestSmallJob ? kPathsInSmallJob : kPathsInLargeJob);
  for (status::PathSample& path : sample.paths) {
    path.is_down = path.is_lost && os::nic_state(path.interface).down;
  }
  for (const membership::LinkStatus& link : setup_.membership.surveys().quiet_links()) {
    sample.quiet_peers.push_back({link.member, link.host_responds});
  }
  return sample;
}

status::Report Monitor::make_report(const std::map<MemberId, std::string>& samples) const {
  status::Report report{setup_.job_name};
  for (const Member& member : setup_.members) {
    const Presence presence = setup_.membership.surveys().presence(report.size());
    report.ranks.push_back({member.host_name, member.pid, state_of_silent(presence)});
  }
  for (const auto& [member, bytes] : samples) {
    report.ranks[member].sample = deserialize<status::Sample>(bytes);
    report.ranks[member].state = CONVOKE_RANK_RUNNING;
  }
  status::mark_unreachable(report);
  return report;
}

bool Monitor::is_first_present() const {
  for (MemberId member = 0; member < setup_.self; ++member) {
    if (setup_.membership.surveys().presence(member) == Presence::present) return false;
  }
  return true;
}

// Each rank and each interface is warned of once.
void Monitor::warn_of_slowdown(const status::Report& report) {
  const std::optional<status::Verdict> cause = status::find_slowdown(report);
  if (!cause || cause->lost_share < status::kLeastLostShare) return;
  const size_t warned = warned_ranks_.size() + warned_interfaces_.size();
  warned_ranks_.insert(cause->stragglers.begin(), cause->stragglers.end());
  if (cause->stragglers.empty() && !warned_interfaces_.contains(cause->interface) &&
      !warned_interfaces_.contains(cause->peer_interface)) {
    warned_interfaces_.insert(cause->interface);
    if (!cause->peer_interface.name.empty()) warned_interfaces_.insert(cause->peer_interface);
  }
  if (warned_ranks_.size() + warned_interfaces_.size() == warned) return;
  log(CONVOKE_LOG_WARNING, "the job has been slow for a minute: {}. `convoke status` shows more",
      cause->message);
}

}  // namespace convoke
