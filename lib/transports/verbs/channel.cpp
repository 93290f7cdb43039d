// Joins an inbox and an outbox: hands them their frames, and ends them when the pair does.
#include "transports/verbs/channel.hpp"

#include <sys/socket.h>

#include <cstring>

#include "base/log.hpp"
#include "transports/verbs/inbox.hpp"
#include "transports/verbs/outbox.hpp"

namespace convoke::verbs {
namespace {

template <class Part>
Part read(std::span<const std::byte> bytes, size_t offset) {
  Part part;
  if (bytes.size() < offset + sizeof part) fail_on_bad_frame("a frame that is cut short");
  std::memcpy(&part, bytes.data() + offset, sizeof part);
  return part;
}

class VerbsChannel final : public Channel {
 public:
  VerbsChannel(Hub& hub, int peer, QueuePairs rails, Connection connection)
      : peer_(peer),
        socket_(std::move(connection.socket)),
        tls_(std::move(connection.tls)),
        pair_(hub, std::move(rails)) {
    hub.watch(socket_.get(), *this);
  }

  ~VerbsChannel() override { stop(); }

  size_t send(std::span<const Message> queue) override {
    poll();
    // Finished messages give back the room that others need, so they go first.
    const size_t finished = outbox_.collect();
    if (!stopped_) outbox_.advance(queue.subspan(finished));
    return finished;
  }

  const Header* peek() override {
    if (inbox_.peek() == nullptr) poll();
    return inbox_.peek();
  }

  size_t receive(std::span<const Receive> queue) override {
    const size_t complete = inbox_.receive(queue);
    if (complete == queue.size()) return complete;
    poll();
    return complete + inbox_.receive(queue.subspan(complete));
  }

  bool closed(Check check) override {
    if (check == Check::thorough) look_for_close();
    return stopped_;
  }

  void quiesce() override {
    stop();
    inbox_.clear();
    outbox_.clear();
  }

  std::optional<std::string> register_device_memory(Region& region) override {
    // The receiver chooses the rail, so every one must be able to reach the region.
    for (const auto& queue_pair : pair_.rails()) {
      const Pin& pin = queue_pair->rail().device().pin(region);
      if (!pin.memory) return pin.problem;
    }
    return "";
  }

  pollfd arm(Interest /*interest*/) override {
    for (const auto& queue_pair : pair_.rails()) queue_pair->ask_for_notice();
    return pair_.hub().arm();
  }

  void disarm(short ready_events) override { pair_.hub().disarm(ready_events); }

 private:
  void poll() {
    if (!stopped_) poll_rails();
    if (!own_fault_.empty()) throw Error(CONVOKE_ERROR_PEER_LOST, own_fault_);
  }

  void look_for_close() {
    pollfd socket = {socket_.get(), POLLIN, 0};
    if (stopped_ || ::poll(&socket, 1, 0) <= 0) return;
    end();
    // Nothing else is ever sent, so any byte will do, and none needs decrypting.
    char notice = 0;
    const bool gave_up = ::recv(socket_.get(), &notice, 1, MSG_DONTWAIT) == 1;
    if (!gave_up) outbox_.presume_delivered();
  }

  void poll_rails() {
    for (const auto& queue_pair : pair_.rails()) {
      queue_pair->poll();
      // A rail that failed its probe is merely left unused.
      if (!queue_pair->fault().empty() && queue_pair->has_carried_data()) {
        return give_up(*queue_pair);
      }
    }
    take_arrivals();
  }

  void give_up(const QueuePair& broken) {
    look_for_close();
    if (stopped_) return;
    log(CONVOKE_LOG_WARNING, "the link from {} on rank {} to rank {} has failed: {}",
        broken.rail().port().report.name, pair_.hub().rank(), peer_, broken.fault());
    end();
    if (!own_fault_.empty()) return;
    tls_ ? tls_->write("!") : ::send(socket_.get(), "!", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    ::shutdown(socket_.get(), SHUT_RDWR);
  }

  // Where this rank's own port has gone down, the peer must not be blamed.
  void end() {
    stop();
    take_arrivals();
    for (const auto& queue_pair : pair_.rails()) {
      const Port& port = queue_pair->rail().port();
      if (queue_pair->has_carried_data() && !port.is_still_active()) {
        own_fault_ = text("its port {} has gone down", port.report.name);
      }
    }
  }

  void stop() {
    if (std::exchange(stopped_, true)) return;
    for (const auto& queue_pair : pair_.rails()) queue_pair->stop();
    pair_.hub().forget(socket_.get());
  }

  void take_arrivals() {
    for (const auto& queue_pair : pair_.rails()) {
      auto& [frames, writes] = queue_pair->arrivals();
      while (!frames.empty()) {
        Parcel parcel = std::move(frames.front());
        frames.pop_front();  // first, as a bad frame throws
        take(std::move(parcel));
      }
      for (const uint32_t immediate : writes) inbox_.on_write(immediate);
      writes.clear();
    }
  }

  void take(Parcel parcel) {
    const auto frame = read<Frame>(parcel.bytes(), 0);
    outbox_.add_credits(frame.credits);
    switch (frame.kind) {
      case Frame::Kind::eager:
        return inbox_.on_eager(frame, std::move(parcel));
      case Frame::Kind::offer:
        return inbox_.on_offer(frame);
      case Frame::Kind::grant:
        return outbox_.on_grant(frame.rails, read<Target>(parcel.bytes(), sizeof frame));
      case Frame::Kind::credit:
        return;
    }
    fail_on_bad_frame("a frame of an unknown kind");
  }

  int peer_;
  os::Descriptor socket_;
  std::unique_ptr<network::Tls> tls_;  // null if the socket carries plain text
  Pair pair_;
  Inbox inbox_{pair_};
  Outbox outbox_{pair_};
  bool stopped_ = false;
  std::string own_fault_;
};

}  // namespace

std::unique_ptr<Channel> make_channel(Hub& hub, int peer, QueuePairs rails, Connection connection) {
  return std::make_unique<VerbsChannel>(hub, peer, std::move(rails), std::move(connection));
}

}  // namespace convoke::verbs
