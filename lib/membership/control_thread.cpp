#include "membership/control_thread.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "os/thread.hpp"

namespace convoke {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestGoodbye = 250ms;

// Ranks leave the store at different moments, so a short peer timeout does not bound start-up.
constexpr Duration kLeastPatience = 10s;

// A rank whose start-up cannot succeed stays this long, so that its neighbours can learn why.
constexpr Duration kTimeToBeUnderstood = 500ms;

// Start-up waits this long for probes. They run on if a firewall keeps them silent.
constexpr Duration kLongestWaitForProbes = 100ms;

std::vector<Member> members_of(const Meeting& meeting) {
  std::vector<Member> members;
  members.reserve(meeting.peers.size());
  for (const network::PeerAddresses& peer : meeting.peers) members.push_back(peer.member);
  return members;
}

}  // namespace

std::shared_ptr<ControlThread> ControlThread::start(
    const JoinOptions& options, Meeting meeting, std::vector<network::InterfaceAddress> interfaces,
    Time deadline) {
  auto control =
      std::make_shared<ControlThread>(options, std::move(meeting), std::move(interfaces), deadline);
  control->thread_ = os::start_thread("convoke-control", [control] { control->run(); });
  return control;
}

ControlThread::ControlThread(const JoinOptions& options, Meeting meeting,
                             std::vector<network::InterfaceAddress> interfaces, Time deadline)
    : self_(options.rank),
      members_(members_of(meeting)),
      listeners_(std::move(meeting.listeners)),
      start_up_deadline_(
          std::min(deadline, after(start_time_, std::max(options.peer_timeout, kLeastPatience)))) {
  network::AddressBook book(std::move(interfaces));
  book.add(0, std::move(meeting.peers));
  const network::Identity identity = {meeting.job, self_, options.size, meeting.key,
                                      options.encryption != Encryption::off};
  connections_.emplace(loop_, identity, std::move(book), listeners_, options.peer_timeout,
                       kLargestControlFrame);
  membership_ = Membership::create(*connections_, self_, members_, options.peer_timeout);
  connections_->deliver_to(*membership_);
}

void ControlThread::run() {
  never_block_this_thread_on_the_log();
  while (!is_leaving_) {
    try {
      if (membership_->next_timer() <= Clock::now()) membership_->on_timer();
      const Time start_up_due = starting_ ? check_start_up() : kNever;
      loop_.run_one(std::min(start_up_due, membership_->next_timer()));
    } catch (...) {
      log(CONVOKE_LOG_WARNING, "the control thread met an error: {}", current_error().message);
    }
  }
  connections_->flush(Clock::now() + kLongestGoodbye);
  membership_.reset();
  connections_.reset();
  listeners_ = {};
}

// Gives the time at which to check again.
Time ControlThread::check_start_up() {
  const Time now = Clock::now();
  const std::vector<MemberId> missing = membership_->missing_neighbours();
  const bool hopeless = std::ranges::any_of(
      missing, [this](MemberId member) { return connections_->is_beyond_hope(member); });
  hopeless_deadline_ = hopeless ? std::min(hopeless_deadline_, now + kTimeToBeUnderstood) : kNever;

  Time due = std::min(start_up_deadline_, hopeless_deadline_);
  if (missing.empty()) {
    due = probes_deadline_ = std::min(probes_deadline_, now + kLongestWaitForProbes);
    if (!connections_->is_probing() || now >= due) end_start_up(std::nullopt);
  } else if (now >= due) {
    end_start_up(connections_->explain_missing_links(missing, now - start_time_));
  }
  return due;
}

void ControlThread::end_start_up(std::optional<Error> error) {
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
    is_leaving_ = true;
    membership.leave();
  });
  if (thread.get_id() == std::this_thread::get_id()) {
    thread.detach();
  } else {
    thread.join();
  }
}

}  // namespace convoke
