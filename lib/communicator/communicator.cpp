// A communicator's life, its failure, and what it can say about itself.
#include "communicator/communicator.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "os/descriptor_limit.hpp"

namespace convoke {

// The control plane may hold this after the communicator has gone.
class Communicator::Observer final : public GroupObserver {
 public:
  explicit Observer(Communicator& communicator) : communicator_(&communicator) {}

  // Saves the communicator's last activity, which the control plane still needs when it tells the
  // peers that this rank is leaving.
  void detach() {
    Activity last = activity();
    const AgreementStatus status = agreement_status();
    const std::lock_guard lock(mutex_);
    communicator_ = nullptr;
    last_activity_ = std::move(last);
    last_status_ = status;
  }

  Activity activity() const override {
    const std::lock_guard lock(mutex_);
    if (communicator_ == nullptr) return last_activity_;
    const CallLog& calls = communicator_->collectives_->calls();
    Activity activity{.finished = calls.finished()};
    activity.recent_calls = calls.recent();
    for (const Lane* lane : communicator_->lanes()) {
      if (const auto stall = lane->stall())
        std::ranges::copy(stall->peers, std::back_inserter(activity.waiting_for));
    }
    return activity;
  }

  AgreementStatus agreement_status() const override {
    const std::lock_guard lock(mutex_);
    return communicator_ != nullptr ? communicator_->agreement_status() : last_status_;
  }

  std::optional<status::Progress> progress() const override {
    const std::lock_guard lock(mutex_);
    return communicator_ != nullptr ? std::optional(communicator_->progress()) : std::nullopt;
  }

  void on_connection(LaneId lane, int rank, Connection connection) override {
    const std::lock_guard lock(mutex_);
    if (communicator_ == nullptr) return;
    communicator_->lanes()
        .at(static_cast<size_t>(lane))
        ->post(Lane::Connected{rank, std::move(connection)});
  }

  void on_departure(int rank, bool orderly) override {
    const std::lock_guard lock(mutex_);
    if (communicator_ == nullptr) return;
    if (KernelGroup* kernels = communicator_->kernel_group_) kernels->note_departure(rank);
    communicator_->messages_->post(Lane::Departed{rank, orderly});
    communicator_->trouble_.report(
        {CONVOKE_ERROR_PEER_LOST,
         communicator_->name(rank) + (orderly ? " has left the communicator" : " has died"),
         {rank}});
  }

  void on_failure(const Failure& failure) override {
    const std::lock_guard lock(mutex_);
    if (communicator_ == nullptr) return;
    communicator_->fail_lanes(failure, std::unique_lock(communicator_->mutex_));
  }

 private:
  mutable std::mutex mutex_;
  Communicator* communicator_;
  Activity last_activity_;
  AgreementStatus last_status_;
};

Communicator::Communicator(std::shared_ptr<const Family> family, GroupId id,
                           std::vector<MemberId> members)
    : family_(std::move(family)),
      id_(id),
      members_(std::move(members)),
      rank_(static_cast<int>(std::find(members_.begin(), members_.end(), family_->job->self()) -
                             members_.begin())),
      layout_(family_->facts.layout_of(members_)),
      decisions_(layout_, family_->settings.algorithm),
      holds_votes_(layout_.all_may_have_gpus || !layout_.is_one_host()),
      gpu_paths_(members_.size()) {
  const LaneSetup setup{.owner = *this,
                        .group = id_,
                        .rank = rank_,
                        .size = size(),
                        .may_spin = !family_->facts.is_oversubscribed(family_->job->self()),
                        .trace = family_->trace,
                        .clock = family_->job->call_clock(),
                        .rdma = family_->rdma,
                        .offers_rdma = family_->offers_rdma,
                        .gpu_paths = gpu_paths_};
  try {
    collectives_ = std::make_shared<CollectiveLane>(setup, decisions_);
    messages_ = std::make_shared<MessageLane>(setup);
    if (id_ == kRootGroup) os::hold_descriptor_reserve();
  } catch (const Error& error) {
    // The other ranks may have made theirs, and would wait for this one.
    const std::string message = text("{} cannot go on: {}", name(rank_), error.message);
    family_->job->post(&Membership::announce, id_, {{error.status, message, {rank_}}});
    family_->job->post(&Membership::close_group, id_);
    throw;
  }
  observer_ = std::make_shared<Observer>(*this);
  family_->job->post(&Membership::open_group, id_,
                     membership::Roster(family_->job->members(), members_), observer_);
}

Communicator::~Communicator() {
  close();
  family_->job->post(&Membership::close_group, id_);
}

void Communicator::close() {
  closing_.request_stop();
  const Error cause(CONVOKE_ERROR_ABORTED, "the communicator was destroyed");
  KernelGroup* kernels = kernel_group_;
  if (kernels != nullptr) kernels->stop();
  // An operator has the collectives' lock, and may be waiting for a stream that either lane holds.
  collectives_->interrupt_operator();
  messages_->close(cause);
  if (kernels != nullptr) collectives_->catch_up();
  observer_->detach();
  collectives_->close(cause);
  // A callback may wait for any of the calls, so all have ended first.
  for (Lane* lane : lanes()) lane->stop_threads();
  if (family_->trace) family_->trace->flush();
}

void Communicator::abort() {
  announce({CONVOKE_ERROR_ABORTED, name(rank_) + " aborted the communicator", {rank_}});
  const std::lock_guard lock(mutex_);
  std::exchange(next_abort_, {}).request_stop();
}

void Communicator::connect(LaneId lane, int rank) {
  family_->job->post(&Membership::connect, id_, lane, rank);
}

void Communicator::report(FailureReport report) {
  family_->job->post(&Membership::report, id_, std::move(report));
}

// Fails the communicator on every rank. Peers may still complete the collectives that this rank has
// completed, but this rank's calls all end at once. The peers are told first, because a local
// thread that sees the failure may exit the process. The lock keeps the control plane from
// delivering the same failure back here before this one is recorded.
void Communicator::announce(Error cause) {
  std::unique_lock lock(mutex_);
  family_->job->post(&Membership::announce, id_, {cause, collectives_->calls().finished() + 1});
  fail_lanes({std::move(cause)}, std::move(lock));
}

void Communicator::fail_lanes(const Failure& failure, std::unique_lock<std::mutex> lock) {
  if (failure_) return;
  failure_ = failure.error;
  lock.unlock();
  log_failure(failure.error);
  if (KernelGroup* kernels = kernel_group_) kernels->stop();
  for (Lane* lane : lanes()) lane->post(failure);
  trouble_.report(failure.error);
}

void Communicator::log_failure(const Error& cause) const {
  if (!log_enabled(CONVOKE_LOG_INFO)) return;
  std::string calls;
  for (const Call& call : collectives_->calls().recent()) calls += "\n  " + describe(call);
  log(CONVOKE_LOG_INFO, "a communicator failed: {}. The last collectives of rank {}:{}",
      cause.message, rank_, calls.empty() ? " none" : calls);
}

const Error* Communicator::failure() {
  notice_failure_in_graph();
  const std::lock_guard lock(mutex_);
  return failure_ ? &*failure_ : nullptr;
}

void Communicator::check_usable() {
  if (const Error* cause = failure()) {
    throw Error(cause->status, "the communicator has failed: " + cause->message,
                cause->ranks_at_fault);
  }
}

std::string Communicator::name(int rank) const {
  const Member& member = family_->job->members()[members_[rank]];
  return text("rank {} ({}, pid {})", rank, member.host_name, member.pid);
}

status::Progress Communicator::progress() const {
  status::Progress progress{.collectives = collectives_->calls_made(),
                            .messages = messages_->sends_made() + messages_->receives_made()};
  const uint64_t finished = collectives_->calls().finished();
  if (const std::vector<Call> calls = collectives_->calls().recent(); !calls.empty()) {
    progress.last_collective = calls.back();
    progress.is_in_collective = calls.back().sequence > finished;
  }
  for (size_t index = 0; index < lanes().size(); ++index) {
    const Lane& lane = *lanes()[index];
    for (const int rank : lane.connected_peers()) {
      const Traffic& traffic = lane.traffic(rank);
      progress.bytes_sent[traffic.transport] += traffic.bytes_sent.value();
      progress.waited_for[members_[rank]] +=
          std::chrono::nanoseconds(traffic.wait_nanoseconds.value());
    }
    std::optional<status::Stall>& stall = progress.stalls[index] = lane.stall();
    if (!stall) continue;
    for (int& peer : stall->peers) peer = members_[peer];
  }
  return progress;
}

convoke_peer_info Communicator::peer_info(int rank) const {
  check_rank("peer", rank, size());
  const Member& member = family_->job->members()[members_[rank]];
  const Traffic& collectives = collectives_->traffic(rank);
  const Traffic& messages = messages_->traffic(rank);
  const convoke_transport transport =
      std::max(collectives.transport.load(), messages.transport.load());
  const bool is_encrypted =
      transport == CONVOKE_TRANSPORT_TCP && (collectives.has_tls || messages.has_tls);
  return {.transport = transport,
          .host = layout_.host_of_rank[rank],
          .pid = member.pid,
          .host_name = member.host_name.c_str(),
          .numa_node = layout_.numa_node_of_rank[rank],
          .rack = layout_.rack_of_rank[rank],
          .gpu_path = gpu_paths_[rank],
          .flags = is_encrypted ? uint32_t{CONVOKE_PEER_ENCRYPTED} : 0};
}

uint64_t Communicator::counter(convoke_counter counter, int peer,
                               convoke_transport transport) const {
  if (peer != CONVOKE_ALL_PEERS) check_rank("peer", peer, size());
  if (static_cast<size_t>(transport) >= kTransportNames.size()) {
    refuse("transport {} is not a convoke_transport", static_cast<int>(transport));
  }
  const auto sum = [&](Counter Traffic::*field) {
    const bool all_peers = peer == CONVOKE_ALL_PEERS;
    uint64_t total = 0;
    for (const Lane* lane : lanes()) {
      for (int rank = all_peers ? 0 : peer; rank < (all_peers ? size() : peer + 1); ++rank) {
        const Traffic& traffic = lane->traffic(rank);
        if (transport == CONVOKE_TRANSPORT_NONE || transport == traffic.transport) {
          total += (traffic.*field).value();
        }
      }
    }
    return total;
  };
  switch (counter) {
    case CONVOKE_COUNTER_COLLECTIVES:
      return collectives_->calls_made();
    case CONVOKE_COUNTER_SENDS:
      return messages_->sends_made();
    case CONVOKE_COUNTER_RECEIVES:
      return messages_->receives_made();
    case CONVOKE_COUNTER_BYTES_SENT:
      return sum(&Traffic::bytes_sent);
    case CONVOKE_COUNTER_BYTES_RECEIVED:
      return sum(&Traffic::bytes_received);
    case CONVOKE_COUNTER_WAIT_NANOSECONDS:
      return sum(&Traffic::wait_nanoseconds);
    default:
      refuse("counter {} is not a convoke_counter", static_cast<int>(counter));
  }
}

}  // namespace convoke
