// For each transport the two ends trade three notes: their addresses, that they have connected, and
// that a test message got through. A note may give a failure instead. Both ends read both notes of
// a round, so they always come to the same end.
#include "transports/negotiation.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <deque>
#include <mutex>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/parse.hpp"
#include "transports/tls_failure.hpp"

namespace convoke {
namespace {

constexpr Duration kLongestProof = std::chrono::seconds(10);
constexpr Duration kPollInterval = std::chrono::milliseconds(1);
constexpr size_t kLongestReason = 1000;

struct Note {
  bool failed = false;
  std::string body;
};

// Trades notes without reading past them, since the socket may go on to carry data.
class NoteSocket {
 public:
  NoteSocket(const Connection& connection, RankPair ranks)
      : socket_(connection.socket.get()), tls_(connection.tls.get()), ranks_(ranks) {
    if (tls_ != nullptr) tls_->set_patience(kLongestProof);
  }

  void write(const Note& note) {
    const Prefix prefix{note.failed, static_cast<uint32_t>(note.body.size())};
    unsent_.append(reinterpret_cast<const char*>(&prefix), sizeof prefix).append(note.body);
  }

  // True once all that was written has left.
  bool flush() {
    if (unsent_.empty()) return true;
    unsent_.erase(0, moved(send(unsent_)));
    return unsent_.empty();
  }

  std::optional<Note> read() {
    Prefix prefix;
    if (!fill(sizeof prefix)) return std::nullopt;
    std::memcpy(&prefix, received_.data(), sizeof prefix);
    if (prefix.size > kLongestNote) {
      fail(CONVOKE_ERROR_SYSTEM, "a peer offered a transport in {} bytes", prefix.size);
    }
    if (!fill(sizeof prefix + prefix.size)) return std::nullopt;
    return Note{prefix.failed != 0, std::exchange(received_, {}).substr(sizeof prefix)};
  }

  bool closed() const { return closed_; }
  bool has_unsent() const { return !unsent_.empty(); }

 private:
  struct Prefix {
    uint32_t failed = 0;
    uint32_t size = 0;
  };
  static constexpr uint32_t kLongestNote = 65536;

  // A note has records of its own, so libssl keeps nothing back that a sleeper could miss.
  bool fill(size_t size) {
    if (received_.size() >= size) return true;
    std::string more(size - received_.size(), '\0');
    received_.append(more, 0, moved(receive(more)));
    return received_.size() == size;
  }

  ssize_t send(std::string_view bytes) {
    if (tls_ != nullptr) return tls_->write(bytes);
    return ::send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  ssize_t receive(std::span<char> buffer) {
    if (tls_ != nullptr) return tls_->read(buffer);
    return ::recv(socket_, buffer.data(), buffer.size(), MSG_DONTWAIT);
  }

  size_t moved(ssize_t result) {
    if (result > 0) return static_cast<size_t>(result);
    if (tls_ != nullptr && errno != EAGAIN && errno != ECONNRESET)
      fail_with_tls_error(errno, ranks_);
    if (result == 0 || (errno != EAGAIN && errno != EINTR)) closed_ = true;
    return 0;
  }

  int socket_;
  network::Tls* tls_;  // null if the socket carries plain text
  RankPair ranks_;
  std::string unsent_;
  std::string received_;
  bool closed_ = false;
};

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
        notes_(connection_, {transports.rank(), peer}) {
    for (const convoke_transport kind : kRdmaTransports) {
      if (connection_.transports.has(kind)) untried_.push_back(kind);
    }
  }

  size_t send(std::span<const Message> queue) override {
    return agreed() ? channel_->send(queue) : 0;
  }
  size_t receive(std::span<const Receive> queue) override {
    return agreed() ? channel_->receive(queue) : 0;
  }
  const Header* peek() override { return agreed() ? channel_->peek() : nullptr; }
  bool closed(Check check) override { return channel_ ? channel_->closed(check) : notes_.closed(); }
  bool wind_down() override { return !channel_ || channel_->wind_down(); }

  void quiesce() override {
    if (channel_) channel_->quiesce();
  }

  std::optional<std::string> register_device_memory(Region& region) override {
    return agreed() ? channel_->register_device_memory(region) : std::nullopt;
  }

  pollfd arm(Interest interest) override {
    if (channel_) return channel_->arm(interest);
    const bool polls = round_ == Round::proof || notes_.has_unsent();
    armed_ = polls ? Armed::timer : Armed::socket;
    return polls ? transports_.timer().ring_in(kPollInterval)
                 : pollfd{connection_.socket.get(), POLLIN, 0};
  }

  void disarm(short ready_events) override {
    if (std::exchange(armed_, Armed::nothing) == Armed::nothing) channel_->disarm(ready_events);
  }

 private:
  enum class Round : uint8_t { address, connection, proof };
  enum class Armed : uint8_t { nothing, socket, timer };  // of the negotiation's own

  bool agreed() {
    if (failure_) throw Error(*failure_);
    while (!channel_ && play_round()) continue;
    return channel_ != nullptr;
  }

  // True if the round has ended.
  bool play_round() {
    if (!ours_ || (round_ == Round::proof && !ours_->failed)) speak();
    // A note is left to wake whoever sleeps on the socket, who must then wait for something else.
    if (!theirs_ && armed_ != Armed::socket) theirs_ = notes_.read();
    if (!notes_.flush() || !ours_ || !theirs_) return false;

    const Note ours = *std::exchange(ours_, std::nullopt);
    const Note theirs = *std::exchange(theirs_, std::nullopt);
    if (ours.failed) {
      give_up(transports_.rank(), ours.body);
    } else if (theirs.failed) {
      give_up(peer_, parse::printable(theirs.body, kLongestReason));
    } else if (round_ == Round::address) {
      peer_address_ = theirs.body;
      round_ = Round::connection;
    } else if (round_ == Round::connection) {
      proof_due_ = from_now(kLongestProof);
      round_ = Round::proof;
    } else {
      settle(untried_.front(), attempt_->finish(std::move(connection_)));
    }
    return true;
  }

  // An end that has its proof goes on proving, since the other's may depend on its progress.
  void speak() {
    std::optional<Note> note;
    try {
      note = take_step();
    } catch (const Error& error) {
      note = {true, error.message};
    }
    if (ours_ || !note) return;
    ours_ = std::move(note);
    notes_.write(*ours_);
  }

  std::optional<Note> take_step() {
    if (round_ == Round::address) {
      attempt_ = transports_.rdma(untried_.front()).attempt(peer_, connection_);
      if (connection_.guard_route && attempt_->takes_socket_route()) guard_route();
      return Note{.body = attempt_->address()};
    }
    if (round_ == Round::connection) {
      attempt_->connect(peer_address_);
      return Note{};
    }
    if (attempt_->prove() || (theirs_ && theirs_->failed)) return Note{};
    if (Clock::now() < proof_due_) return std::nullopt;
    return Note{true, text("no test message got through in {}; check that the two ports share a "
                           "network, and that no firewall lies between them",
                           describe(kLongestProof))};
  }

  // The channel will own the socket, so the guard gets a second descriptor for it.
  void guard_route() {
    guarded_socket_ =
        std::make_shared<os::Descriptor>(::fcntl(connection_.socket.get(), F_DUPFD_CLOEXEC, 0));
    if (!*guarded_socket_) fail_with_errno("duplicate a socket");
    connection_.guard_route(transports_.rank(), guarded_socket_);
  }

  void give_up(int rank_at_fault, const std::string& reason) {
    const std::string_view kind = kTransportNames[untried_.front()];
    const std::string problem = text("rank {} cannot use {} with rank {}: {}", rank_at_fault, kind,
                                     rank_at_fault == peer_ ? transports_.rank() : peer_, reason);
    attempt_.reset();
    guarded_socket_.reset();
    untried_.pop_front();
    round_ = Round::address;
    if (untried_.empty() && !connection_.transports.has(CONVOKE_TRANSPORT_TCP)) {
      throw Error(failure_.emplace(
          CONVOKE_ERROR_SYSTEM, problem + ". CONVOKE_TRANSPORTS allows the pair no other transport",
          std::vector{rank_at_fault}));
    }
    const convoke_transport next = untried_.empty() ? CONVOKE_TRANSPORT_TCP : untried_.front();
    log(is_news(reason) ? CONVOKE_LOG_WARNING : CONVOKE_LOG_DEBUG, "{}. Falling back to {}",
        problem, kTransportNames[next]);
    if (!untried_.empty()) return;
    try {
      settle(next, transports_.plain(next).open(peer_, std::move(connection_)));
    } catch (const Error& error) {
      throw Error(failure_.emplace(
          error.status,
          text("{}. Nor can rank {} use tcp: {}", problem, transports_.rank(), error.message),
          std::vector{rank_at_fault}));
    }
  }

  void settle(convoke_transport kind, std::unique_ptr<Channel> channel) {
    channel_ = std::move(channel);
    attempt_.reset();
    chosen_ = kind;
    log(CONVOKE_LOG_DEBUG, "rank {} reaches rank {} over {}", transports_.rank(), peer_,
        kTransportNames[kind]);
  }

  Transports& transports_;
  int peer_;
  Connection connection_;
  std::atomic<convoke_transport>& chosen_;
  std::unique_ptr<Channel> channel_;
  std::optional<Error> failure_;
  std::shared_ptr<os::Descriptor> guarded_socket_;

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
