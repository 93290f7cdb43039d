// For each transport the two ends trade three notes: their addresses, that they have connected, and
// that a test message got through. A note may give a failure instead. Both ends read both notes of
// a round, so they always come to the same end.
//
// If the channel fails later, they trade one note for the handover, and then negotiate again.
// The link may only have flapped, so they keep to the same transport for a while before they
// fall back, which is for good.
#include "transports/negotiation.hpp"

#include <deque>
#include <mutex>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/parse.hpp"
#include "base/serialize.hpp"
#include "transports/handover.hpp"
#include "transports/note_socket.hpp"

namespace convoke {
namespace {

constexpr Duration kLongestProof = std::chrono::seconds(10);
constexpr Duration kPollInterval = std::chrono::milliseconds(1);
constexpr Duration kPauseInFlap = std::chrono::milliseconds(250);
constexpr size_t kLongestReason = 1000;

// A link that fails this often in a row, with no message across, passes its test and nothing else.
constexpr int kMostFruitlessFailures = 3;

// A job has many pairs and lanes, which tend to fail for one reason.
bool is_news(const std::string& reason) {
  static auto& mutex = *new std::mutex;
  static auto& told = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return told.insert(reason).second;
}

class NegotiatingChannel final : public Channel {
 public:
  NegotiatingChannel(Transports& transports, int peer, Connection connection,
                     std::atomic<convoke_transport>& chosen)
      : transports_(transports),
        peer_(peer),
        connection_(std::move(connection)),
        chosen_(chosen),
        socket_(connection_.socket),
        notes_(connection_, {transports.rank(), peer}) {
    start_afresh();
  }

  size_t send(std::span<const Message> queue) override {
    const size_t finished = handover_.send(agreed(), queue);
    recover_if_failed();
    return finished;
  }

  size_t receive(std::span<const Receive> queue) override {
    const size_t complete = handover_.receive(agreed(), queue);
    recover_if_failed();
    return complete;
  }

  const Header* peek() override {
    const Header* header = handover_.peek(agreed());
    if (header == nullptr) recover_if_failed();
    return header;
  }

  bool closed(Check check) override { return channel_ ? channel_->closed(check) : notes_.closed(); }
  bool wind_down() override { return !channel_ || channel_->wind_down(); }

  // A note that comes to a working channel says that it has failed at the other end.
  bool maintain() override {
    if (recoverable_ != nullptr && (theirs_ = notes_.read())) recover();
    return agreed() != nullptr ? channel_->maintain() : !notes_.closed();
  }

  void quiesce() override {
    if (channel_) channel_->quiesce();
    recoverable_ = nullptr;
    handover_.quiesce();
  }

  std::optional<std::string> register_device_memory(Region& region) override {
    if (agreed() == nullptr) return std::nullopt;
    std::optional<std::string> obstacle = channel_->register_device_memory(region);
    reads_gpu_memory_ |= obstacle && obstacle->empty();
    return obstacle;
  }

  pollfd arm(Interest interest) override {
    const bool polls = !ours_ || round_ == Round::proof || notes_.has_unsent();
    armed_ = channel_ ? Armed::channel : polls ? Armed::timer : Armed::socket;
    if (channel_) return channel_->arm(interest);
    socket_->lock()->is_awaited = true;
    return polls ? transports_.timer().ring_in(kPollInterval) : socket_->handle(POLLIN);
  }

  void disarm(short ready_events) override {
    if (std::exchange(armed_, Armed::nothing) == Armed::channel) {
      return channel_->disarm(ready_events);
    }
    socket_->lock()->is_awaited = false;
  }

 private:
  enum class Round : uint8_t { handover, address, connection, proof };
  enum class Armed : uint8_t { nothing, socket, timer, channel };

  // Null until the two ends have a channel.
  Channel* agreed() {
    if (failure_) throw Error(*failure_);
    while (!channel_ && play_round()) continue;
    return channel_.get();
  }

  void start_afresh() {
    round_ = Round::address;
    untried_.clear();
    for (const convoke_transport kind : kRdmaTransports) {
      if (connection_.transports.has(kind)) untried_.push_back(kind);
    }
  }

  void recover_if_failed() {
    if (recoverable_ != nullptr && recoverable_->has_failed()) recover();
  }

  // The lane is woken, since it may be about to sleep on the channel that has failed.
  void recover() {
    if (armed_ == Armed::channel) disarm(0);
    std::ignore = channel_.release();
    ours_ = Note{.body = serialize(handover_.retire(
                     std::unique_ptr<RecoverableChannel>(std::exchange(recoverable_, nullptr))))};
    notes_.write(*ours_);
    round_ = Round::handover;
    const bool was_of_use = std::exchange(progress_, handover_.progress()) != progress_;
    failures_ = was_of_use ? 1 : failures_ + 1;
    flap_ends_ = from_now(transports_.rdma_options().longest_flap);
    socket_->lock()->needs_peer_lane = !theirs_;
    socket_->wake_lane();
  }

  // True if the round has ended.
  bool play_round() {
    if (!ours_ || (round_ == Round::proof && !ours_->failed)) speak();
    // A note is left to wake whoever sleeps on the socket, who must then wait for something else.
    if (!theirs_ && armed_ != Armed::socket) theirs_ = notes_.read();
    if (!notes_.flush() || !ours_ || !theirs_) return false;

    const Note ours = *std::exchange(ours_, std::nullopt);
    const Note theirs = *std::exchange(theirs_, std::nullopt);
    const auto is_final = [](const Note& note) { return note.failed && !note.may_pass; };
    if ((ours.failed || theirs.failed) && !is_final(ours) && !is_final(theirs)) {
      attempt_.reset();
      round_ = Round::address;
      next_try_ = from_now(kPauseInFlap);
    } else if (ours.failed) {
      give_up(transports_.rank(), ours.body);
    } else if (theirs.failed) {
      give_up(peer_, parse::printable(theirs.body, kLongestReason));
    } else if (round_ == Round::handover) {
      socket_->lock()->needs_peer_lane = false;
      handover_.note_peer_has(deserialize<uint64_t>(theirs.body));
      start_afresh();
    } else if (round_ == Round::address) {
      peer_address_ = theirs.body;
      round_ = Round::connection;
    } else if (round_ == Round::connection) {
      proof_due_ = from_now(kLongestProof);
      round_ = Round::proof;
    } else {
      settle(untried_.front(), attempt_->finish(socket_));
    }
    return true;
  }

  // An end that has its proof goes on proving, since the other's may depend on its progress.
  void speak() {
    std::optional<Note> note;
    try {
      note = take_step();
    } catch (const Error& error) {
      note = failure_note(error.message);
    }
    if (ours_ || !note) return;
    ours_ = std::move(note);
    notes_.write(*ours_);
  }

  Note failure_note(std::string reason) const {
    return {true, std::move(reason), untried_.front() == chosen_ && Clock::now() < flap_ends_};
  }

  std::optional<Note> take_step() {
    if (round_ == Round::address) {
      if (Clock::now() < next_try_) return std::nullopt;
      if (failures_ >= kMostFruitlessFailures && untried_.front() == chosen_) {
        return Note{true, "its link passes a test message, and then fails"};
      }
      attempt_ = transports_.rdma(untried_.front()).attempt(peer_, connection_);
      if (attempt_->takes_socket_route()) socket_->check_route();
      return Note{.body = attempt_->address()};
    }
    if (round_ == Round::connection) {
      return attempt_->connect(peer_address_) ? std::optional(Note{}) : std::nullopt;
    }
    if (attempt_->prove() || (theirs_ && theirs_->failed)) return Note{};
    if (Clock::now() < proof_due_) return std::nullopt;
    return failure_note(
        text("no test message got through in {}; check that the two ports share a "
             "network, and that no firewall lies between them",
             describe(kLongestProof)));
  }

  void give_up(int rank_at_fault, const std::string& reason) {
    const std::string problem =
        text("rank {} {} use {} with rank {}: {}", rank_at_fault,
             failures_ > 0 ? "can no longer" : "cannot", kTransportNames[untried_.front()],
             rank_at_fault == peer_ ? transports_.rank() : peer_, reason);
    const auto fail_for_good = [&](convoke_status status, std::string_view why) {
      throw Error(failure_.emplace(failures_ > 0 ? CONVOKE_ERROR_PEER_LOST : status,
                                   text("{}. {}", problem, why), std::vector{rank_at_fault}));
    };
    attempt_.reset();
    untried_.pop_front();
    round_ = Round::address;
    if (reads_gpu_memory_) {
      fail_for_good(CONVOKE_ERROR_SYSTEM, "The pair uses GPUDirect, and cannot change transports");
    }
    if (untried_.empty() && !connection_.transports.has(CONVOKE_TRANSPORT_TCP)) {
      fail_for_good(CONVOKE_ERROR_SYSTEM, "CONVOKE_TRANSPORTS allows the pair no other transport");
    }
    const convoke_transport next = untried_.empty() ? CONVOKE_TRANSPORT_TCP : untried_.front();
    log(is_news(reason) ? CONVOKE_LOG_WARNING : CONVOKE_LOG_DEBUG, "{}. Falling back to {}",
        problem, kTransportNames[next]);
    if (!untried_.empty()) return;
    try {
      settle(next, transports_.plain(next).open(peer_, std::move(connection_)));
    } catch (const Error& error) {
      fail_for_good(error.status,
                    text("Nor can rank {} use tcp: {}", transports_.rank(), error.message));
    }
  }

  void settle(convoke_transport kind, std::unique_ptr<Channel> channel) {
    if (attempt_ && attempt_->takes_socket_route()) {
      socket_->set_use(network::LaneSocket::Use::shared_route);
    }
    channel_ = std::move(channel);
    recoverable_ = dynamic_cast<RecoverableChannel*>(channel_.get());
    attempt_.reset();
    chosen_ = kind;
    log(CONVOKE_LOG_DEBUG, "rank {} reaches rank {} over {}", transports_.rank(), peer_,
        kTransportNames[kind]);
  }

  Transports& transports_;
  int peer_;
  Connection connection_;
  std::atomic<convoke_transport>& chosen_;
  std::shared_ptr<network::LaneSocket> socket_;
  std::unique_ptr<Channel> channel_;
  std::optional<Error> failure_;

  RecoverableChannel* recoverable_ = nullptr;  // the channel, if it is one
  Handover handover_;
  uint64_t progress_ = 0;  // at the last failure
  int failures_ = 0;       // since the last message
  Time flap_ends_;
  Time next_try_;
  bool reads_gpu_memory_ = false;

  NoteSocket notes_;
  std::deque<convoke_transport> untried_;
  std::unique_ptr<PairAttempt> attempt_;
  Round round_ = Round::address;
  std::optional<Note> ours_;
  std::optional<Note> theirs_;
  std::string peer_address_;
  Time proof_due_;
  Armed armed_ = Armed::nothing;
};

}  // namespace

std::unique_ptr<Channel> negotiate(Transports& transports, int peer, Connection connection,
                                   std::atomic<convoke_transport>& chosen) {
  return std::make_unique<NegotiatingChannel>(transports, peer, std::move(connection), chosen);
}

}  // namespace convoke
