// A channel over verbs. It passes incoming frames to its inbox and outbox, and stops them when the
// link fails or the peer exits.
#include "transports/verbs/channel.hpp"

#include <cstring>

#include "base/log.hpp"
#include "transports/rdma.hpp"
#include "transports/rdma_hardware.hpp"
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

class VerbsChannel final : public RecoverableChannel {
 public:
  VerbsChannel(Hub& hub, int peer, QueuePairs paths, std::shared_ptr<network::LaneSocket> socket)
      : peer_(peer), socket_(std::move(socket)), pair_(hub, std::move(paths)) {
    hub.watch(*socket_, *this);
  }

  ~VerbsChannel() override { stop(); }

  size_t send(std::span<const Message> queue) override {
    poll();
    // Finished messages are collected first, since that frees the buffers that new ones need.
    const size_t finished = outbox_.collect();
    if (!stopped_) outbox_.advance(queue.subspan(finished));
    return finished;
  }

  const Header* peek() override {
    if (inbox_.peek() == nullptr) poll();
    return inbox_.peek();
  }

  size_t receive(std::span<const Receive> queue) override {
    size_t complete = inbox_.receive(queue);
    if (complete == queue.size()) return complete;
    poll();
    complete += inbox_.receive(queue.subspan(complete));
    if (!stopped_) inbox_.grant(queue.subspan(complete));
    return complete;
  }

  bool closed(Check check) override {
    if (check == Check::thorough) look_for_close();
    return stopped_ && !has_failed_;
  }

  bool maintain() override {
    if (!stopped_) pair_.hub().watch(*socket_, *this);
    look_for_close();
    return false;
  }

  bool has_failed() const override { return has_failed_; }

  size_t retire() override {
    stop();
    take_arrivals();
    outbox_.clear();
    return inbox_.drop_incomplete();
  }

  void quiesce() override {
    stop();
    inbox_.clear();
    outbox_.clear();
  }

  std::optional<std::string> register_device_memory(Region& region) override {
    if (const std::optional<DevicePages>& gpu = region.device) {
      std::string obstacle = gpudirect_obstacle(pair_.device_near(*gpu).name(), *gpu);
      if (!obstacle.empty()) return obstacle;
    }
    // The receiver chooses the path, so every one must be able to reach the region.
    for (const auto& queue_pair : pair_.paths()) {
      const Pin& pin = queue_pair->rail().device().pin(region);
      if (!pin.memory) return pin.problem;
    }
    return "";
  }

  pollfd arm(Interest /*interest*/) override {
    for (const auto& queue_pair : pair_.paths()) queue_pair->request_completion_event();
    return pair_.hub().arm();
  }

  void disarm(short ready_events) override { pair_.hub().disarm(ready_events); }

 private:
  void poll() {
    if (stopped_) return;
    for (const auto& queue_pair : pair_.paths()) {
      queue_pair->poll();
      // A path that failed its probe is merely left unused.
      if (!queue_pair->fault().empty() &&
          (queue_pair->is_proven() || queue_pair->has_carried_data())) {
        return give_up(*queue_pair);
      }
    }
    take_arrivals();
  }

  void look_for_close() {
    if (stopped_ || !socket_->lock()->stream.status().peer_has_closed) return;
    stop();
    take_arrivals();
    outbox_.presume_delivered();
  }

  void give_up(const QueuePair& broken) {
    look_for_close();
    if (stopped_) return;
    log(CONVOKE_LOG_WARNING, "the link from {} on rank {} to rank {} has failed: {}",
        broken.rail().port().report.name, pair_.hub().rank(), peer_, broken.fault());
    stop();
    has_failed_ = true;
  }

  void stop() {
    if (std::exchange(stopped_, true)) return;
    for (const auto& queue_pair : pair_.paths()) queue_pair->stop();
    pair_.hub().forget(*socket_);
  }

  void take_arrivals() {
    for (const auto& queue_pair : pair_.paths()) {
      auto& [frames, writes] = queue_pair->arrivals();
      while (!frames.empty()) {
        ReceivedFrame received = std::move(frames.front());
        frames.pop_front();  // first, as a bad frame throws
        take(std::move(received));
      }
      for (const uint32_t immediate : writes) inbox_.on_write(immediate);
      writes.clear();
    }
  }

  void take(ReceivedFrame received) {
    const auto frame = read<Frame>(received.bytes(), 0);
    outbox_.add_credits(frame.credits);
    switch (frame.kind) {
      case Frame::Kind::eager:
        return inbox_.on_eager(frame, std::move(received));
      case Frame::Kind::offer:
        return inbox_.on_offer(frame);
      case Frame::Kind::grant:
        return outbox_.on_grant(frame, read<Target>(received.bytes(), sizeof frame));
      case Frame::Kind::credit:
        return;
    }
    fail_on_bad_frame("a frame of an unknown kind");
  }

  int peer_;
  std::shared_ptr<network::LaneSocket> socket_;
  Pair pair_;
  Inbox inbox_{pair_};
  Outbox outbox_{pair_};
  bool stopped_ = false;
  bool has_failed_ = false;
};

}  // namespace

std::unique_ptr<Channel> make_channel(Hub& hub, int peer, QueuePairs paths,
                                      std::shared_ptr<network::LaneSocket> socket) {
  return std::make_unique<VerbsChannel>(hub, peer, std::move(paths), std::move(socket));
}

}  // namespace convoke::verbs
