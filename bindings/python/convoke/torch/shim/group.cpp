#include "group.hpp"

#include <algorithm>
#include <array>

#include "devices.hpp"

namespace convoke::pytorch {
namespace {

constexpr Milliseconds kLongestTimeout = std::chrono::hours(24 * 365);

// Each piece pays a call's latency, which between hosts may be long.
constexpr size_t kSmallestPipelinedOnOneHost = size_t{4} << 20;
constexpr size_t kSmallestPipelinedBetweenHosts = size_t{64} << 20;

}  // namespace

void fail(const std::string& message) { throw Failure(message); }

convoke_options options_with(Milliseconds timeout) {
  convoke_options options = CONVOKE_OPTIONS_INIT;
  options.timeout_ms = std::clamp(timeout, Milliseconds(1), kLongestTimeout).count();
  return options;
}

Group::Group(const std::string& backend_name, std::vector<uint64_t> global_ranks)
    : options_(c10::make_intrusive<c10d::Backend::Options>(backend_name)) {
  options_->global_ranks_in_group = std::move(global_ranks);
}

void Group::meet(const Setup& setup, StorePtr store, int rank, int size, Milliseconds timeout) {
  const std::string deadline = c10::str(options_with(timeout).timeout_ms, "ms");
  std::vector<convoke_setting> settings = {{"timeout", deadline.c_str()}};
  for (const auto& [name, value] : setup.settings)
    settings.push_back({name.c_str(), value.c_str()});
  const auto adapter = std::make_shared<StoreAdapter>(std::move(store));
  const convoke_store_callbacks callbacks = StoreAdapter::callbacks_for(adapter);
  convoke_comm_config config = CONVOKE_COMM_CONFIG_INIT;
  config.flags = CONVOKE_CONFIG_RANK;
  config.rank = rank;
  config.size = size;
  config.settings = settings.data();
  config.setting_count = settings.size();
  check(convoke_store_create_custom(&callbacks, &config.store));

  convoke_comm* comm = nullptr;
  convoke_request* request = nullptr;
  config.request = &request;
  const convoke_status status = convoke_comm_create(&config, &comm);
  convoke_store_destroy(config.store);
  check(status);
  try {
    open(comm, request);
  } catch (const c10::DistBackendError&) {
    if (adapter->problem().empty()) throw;
    fail("PyTorch's store failed while the ranks met: " + adapter->problem());
  }
  agree_on_pipelining(setup.has_staged_device, timeout);
}

void Group::adopt(const Group& parent, convoke_comm* comm, convoke_request* request) {
  smallest_pipelined_bytes_ = parent.smallest_pipelined_bytes_;
  open(comm, request);
}

// The handle is kept before it is ready, so that another thread can abort its creation.
void Group::open(convoke_comm* comm, convoke_request* creation) try {
  std::unique_lock lock(mutex_);
  comm_ = Comm(comm, convoke_comm_destroy);
  lock.unlock();
  if (creation != nullptr) {
    const std::shared_ptr<convoke_request> owned(creation, convoke_request_free);
    wait_interruptibly([&](Milliseconds slice) {
      return convoke_request_wait(creation, slice.count()) != CONVOKE_PENDING;
    });
    check(convoke_request_test(creation));
  }
  has_met_ = true;
} catch (const std::exception&) {
  Comm failed;  // destroyed once the lock is free
  const std::lock_guard lock(mutex_);
  failed.swap(comm_);
  throw;
}

// Every rank has just finished the rendezvous, so this call is short.
void Group::agree_on_pipelining(bool has_staged_device, Milliseconds timeout) {
  const Comm comm = share();
  convoke_peer_info self = CONVOKE_PEER_INFO_INIT;
  check(convoke_comm_peer_info(comm.get(), convoke_comm_rank(comm.get()), &self));
  std::array<bool, 2> facts = {has_staged_device, self.host != 0};
  const convoke_options options = options_with(timeout);
  check(convoke_allreduce(comm.get(), facts.data(), facts.data(), facts.size(), CONVOKE_BOOL,
                          CONVOKE_MAX, &options));
  if (const auto [any_is_staged, spans_hosts] = facts; any_is_staged) {
    smallest_pipelined_bytes_ =
        spans_hosts ? kSmallestPipelinedBetweenHosts : kSmallestPipelinedOnOneHost;
  }
}

Comm Group::share() const {
  const std::lock_guard lock(mutex_);
  if (comm_) return comm_;
  fail(is_closed_ ? "the process group has been destroyed"
                  : "the process group has no members until reconfigure succeeds");
}

// Ranks often abort together, so a peer's abort may have come first.
void Group::abort() const {
  if (const convoke_status now = status(); now == CONVOKE_OK || now == CONVOKE_ERROR_ABORTED) {
    mark_failure_seen();
  }
  if (const Comm comm = share_if_open()) convoke_comm_abort(comm.get());
}

void Group::close() {
  Comm last;  // destroyed once the lock is free
  const std::lock_guard lock(mutex_);
  last.swap(comm_);
  is_closed_ = true;
}

convoke_status Group::status() const {
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  if (const Comm comm = share_if_open()) convoke_comm_outcome(comm.get(), &outcome);
  return outcome.status == CONVOKE_PENDING ? CONVOKE_OK : outcome.status;
}

void Group::await_my_turn() try { sequence_.await_my_turn(); } catch (const std::exception&) {
  abort();
  throw;
}

c10::Stream Group::stream_for_futures(c10::Device device) {
  std::unique_lock lock(mutex_);
  if (!stream_for_futures_) {
    lock.unlock();  // making the pool's streams may wait for the device
    const c10::Stream stream = side_stream(device);
    lock.lock();
    if (!stream_for_futures_) stream_for_futures_ = stream;
  }
  return *stream_for_futures_;
}

uint64_t Group::global_rank(int rank) const {
  const std::vector<uint64_t>& ranks = options_->global_ranks_in_group;
  return static_cast<size_t>(rank) < ranks.size() ? ranks[rank] : rank;
}

void Group::check(convoke_status status) const {
  if (status == CONVOKE_OK) return;
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  convoke_last_outcome(&outcome);
  throw failure_from(outcome);
}

std::optional<Failure> Group::failure() const {
  const Comm comm = share_if_open();
  convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
  if (comm) convoke_comm_outcome(comm.get(), &outcome);
  if (outcome.status == CONVOKE_OK || outcome.status == CONVOKE_PENDING) return std::nullopt;
  return failure_from(outcome);
}

Failure Group::failure_from(const convoke_outcome& outcome) const {
  std::string culprits;
  bool renumbered = false;
  for (size_t i = 0; i < outcome.fault_count; ++i) {
    const int rank = outcome.ranks_at_fault[i];
    culprits += c10::str(i > 0 ? ", " : "", "global rank ", global_rank(rank));
    renumbered |= global_rank(rank) != static_cast<uint64_t>(rank);
  }
  const std::string preface =
      renumbered ? c10::str("at fault: ", culprits, ". In the subgroup's own numbers: ") : "";
  const std::string message = c10::str(preface, outcome.message,
                                       outcome.status == CONVOKE_ERROR_TIMEOUT ? kTimeoutHint : "",
                                       in_words_of_gloo(outcome.status));
  return Failure(message, is_usable() ? Failure::new_flag() : failure_seen_);
}

// Programs that were written for Gloo tell its failures apart by these words.
std::string Group::in_words_of_gloo(convoke_status status) const {
  if (!stands_in_for_gloo()) return "";
  if (status == CONVOKE_ERROR_PEER_LOST) return " (Gloo would say: Connection closed by peer)";
  if (status != CONVOKE_ERROR_TIMEOUT) return "";
  return c10::str(" (Gloo would say: ", has_met_ ? "Timed out waiting" : "Socket Timeout", ")");
}

Comm Group::share_if_open() const {
  const std::lock_guard lock(mutex_);
  return comm_;
}

}  // namespace convoke::pytorch
