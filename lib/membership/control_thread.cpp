#include "membership/control_thread.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "os/thread.hpp"

namespace convoke::network {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestGoodbye = 250ms;

// Ranks leave the store at different moments, so a short peer timeout does not bound start-up.
constexpr Duration kLeastPatience = 10s;

// A rank whose start-up cannot succeed stays this long, so that its neighbours can learn why.
constexpr Duration kTimeToBeUnderstood = 500ms;

// Start-up waits this long for probes. They run on if a firewall keeps them silent.
constexpr Duration kLongestWaitForProbes = 100ms;

std::vector<Member> members_of(const std::vector<Card>& cards) {
  std::vector<Member> members;
  members.reserve(cards.size());
  for (const Card& card : cards) members.push_back(card.member);
  return members;
}

}  // namespace

std::shared_ptr<ControlThread> ControlThread::start(Roster roster, Duration peer_timeout,
                                                    Time deadline) {
  auto control = std::make_shared<ControlThread>(std::move(roster), peer_timeout, deadline);
  control->thread_ = os::start_thread("convoke-control", [control] { control->run(); });
  return control;
}

ControlThread::ControlThread(Roster roster, Duration peer_timeout, Time deadline)
    : self_(roster.identity.self),
      members_(members_of(roster.cards)),
      membership_timer_(loop_),
      start_up_deadline_(
          std::min(deadline, after(start_time_, std::max(peer_timeout, kLeastPatience)))),
      start_up_timer_(loop_) {
  switchboard_.emplace(loop_, std::move(roster.identity),
                       AddressBook(std::move(roster.cards), std::move(roster.interfaces)),
                       std::move(roster.listeners), peer_timeout);
  membership_ = Membership::create(*switchboard_, self_, members_, peer_timeout);
  switchboard_->deliver_to(*membership_);
}

void ControlThread::run() {
  never_block_this_thread_on_the_log();
  loop_.run([this] {
    follow_membership_timer();
    if (starting_) check_start_up();
  });
  switchboard_->flush(Clock::now() + kLongestGoodbye);
  membership_.reset();
  switchboard_.reset();
}

// The timer is only ever moved earlier, which is rare. One that fires early is set again.
void ControlThread::follow_membership_timer() {
  const Time due = membership_->next_timer();
  if (due >= membership_timer_due_) return;
  membership_timer_due_ = due;
  membership_timer_.at(due, [this] {
    membership_timer_due_ = kNever;
    if (membership_->next_timer() <= Clock::now()) membership_->on_timer();
  });
}

void ControlThread::check_start_up() {
  const Time now = Clock::now();
  const std::vector<MemberId> missing = membership_->missing_neighbours();
  const bool hopeless = std::ranges::any_of(
      missing, [this](MemberId member) { return switchboard_->is_beyond_hope(member); });
  hopeless_deadline_ = hopeless ? std::min(hopeless_deadline_, now + kTimeToBeUnderstood) : kNever;

  Time due = std::min(start_up_deadline_, hopeless_deadline_);
  if (missing.empty()) {
    due = probes_deadline_ = std::min(probes_deadline_, now + kLongestWaitForProbes);
    if (!switchboard_->is_probing() || now >= due) return end_start_up(std::nullopt);
  } else if (now >= due) {
    return end_start_up(start_up_error(missing));
  }
  if (std::exchange(start_up_timer_due_, due) != due) start_up_timer_.at(due, [] {});
}

Error ControlThread::start_up_error(const std::vector<MemberId>& missing) const {
  constexpr size_t kMostExplained = 4;
  Error error(CONVOKE_ERROR_TIMEOUT, "", missing);
  std::ranges::sort(error.ranks_at_fault);
  error.message =
      text("{} came to the store, but had not connected with this rank {} later",
           name_ranks(error.ranks_at_fault), convoke::describe(Clock::now() - start_time_));
  size_t explained = 0;
  for (const MemberId member : error.ranks_at_fault) {
    const auto [failure, other_secret] = switchboard_->explain_missing_link(member);
    if (other_secret) error.status = CONVOKE_ERROR_MISMATCH;
    if (failure.member_gone && error.status == CONVOKE_ERROR_TIMEOUT) {
      error.status = CONVOKE_ERROR_PEER_LOST;
    }
    if (explained++ >= kMostExplained) continue;
    error.message +=
        text("; rank {} ({}, pid {}){}: {}", member, members_[member].host_name,
             members_[member].pid, failure.member_gone ? " has ended" : "", failure.attempts);
  }
  return error;
}

void ControlThread::end_start_up(std::optional<Error> error) {
  start_up_timer_.cancel();
  const std::lock_guard lock(mutex_);
  starting_ = false;
  start_up_error_ = std::move(error);
  start_up_ended_.notify_all();
}

void ControlThread::await_neighbours(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!start_up_ended_.wait(lock, stop, [this] { return !starting_; })) {
    fail(CONVOKE_ERROR_ABORTED, "start-up was aborted");
  }
  if (start_up_error_) throw Error(*start_up_error_);
}

void ControlThread::post(std::function<void(Membership&)> call) {
  loop_.post([this, call = std::move(call)] { call(*membership_); });
}

void ControlThread::leave() {
  std::thread thread;
  {
    const std::lock_guard lock(mutex_);
    thread = std::move(thread_);
  }
  if (!thread.joinable()) return;
  post([this](Membership& membership) {
    loop_.stop();
    membership.leave();
  });
  if (thread.get_id() == std::this_thread::get_id()) {
    thread.detach();
  } else {
    thread.join();
  }
}

}  // namespace convoke::network
