#include "transports/fabric/multirail.hpp"

#include <algorithm>

namespace convoke::fabric {
namespace {

// Shares one direction's queue among the rails.
template <class Item>
class RoundRobin {
 public:
  explicit RoundRobin(size_t rails) : ahead_(rails) {}

  // The rail of the queue's first item.
  size_t next() const { return next_; }

  // `work` takes a rail and its share, and returns how many of those are done. This returns the
  // same for the whole queue.
  size_t share_out(std::span<const Item> queue, auto work) {
    const size_t rails = ahead_.size();
    for (size_t turn = 0; turn < rails; ++turn) {
      const size_t rail = (next_ + turn) % rails;
      share_.clear();
      for (size_t i = turn + ahead_[rail] * rails;
           i < queue.size() && share_.size() < kWindowMessages; i += rails) {
        share_.push_back(queue[i]);
      }
      ahead_[rail] += work(rail, std::span<const Item>(share_));
    }
    size_t done = 0;
    for (; ahead_[next_] > 0; next_ = (next_ + 1) % rails, ++done) --ahead_[next_];
    return done;
  }

 private:
  size_t next_ = 0;
  // For each rail, the number of its items that are done while an earlier item is not.
  std::vector<size_t> ahead_;
  std::vector<Item> share_;
};

// Providers work only while they are polled, so every call visits every rail.
class MultirailChannel final : public Channel {
 public:
  MultirailChannel(Rails rails, const os::WatchList& alarms)
      : rails_(std::move(rails)), alarms_(alarms) {}

  size_t send(std::span<const Message> queue) override {
    return sends_.share_out(queue,
                            [this](size_t rail, auto share) { return rails_[rail]->send(share); });
  }

  size_t receive(std::span<const Receive> queue) override {
    return receives_.share_out(queue, [this](size_t rail, auto share) {
      if (share.empty()) rails_[rail]->peek();
      return rails_[rail]->receive(share);
    });
  }

  const Header* peek() override {
    const Header* next = nullptr;
    for (size_t rail = 0; rail < rails_.size(); ++rail) {
      const Header* header = rails_[rail]->peek();
      if (rail == receives_.next()) next = header;
    }
    return next;
  }

  // After the peer has gone, its last messages may still be on their way on any rail.
  bool closed(Check check) override {
    return count([=](FabricChannel& rail) { return rail.closed(check); }) == rails_.size() ||
           std::ranges::any_of(rails_, &FabricChannel::has_lost_path);
  }

  bool maintain() override { return count(std::mem_fn(&FabricChannel::maintain)) > 0; }
  bool wind_down() override {
    return count(std::mem_fn(&FabricChannel::wind_down)) == rails_.size();
  }

  void quiesce() override {
    for (const auto& rail : rails_) rail->quiesce();
  }

  std::optional<std::string> register_device_memory(Region& region) override {
    for (const auto& rail : rails_) {
      if (auto obstacle = rail->register_device_memory(region); obstacle != "") return obstacle;
    }
    return "";
  }

  pollfd arm(Interest interest) override {
    for (const auto& rail : rails_) rail->arm(interest);
    return alarms_.handle();
  }

  void disarm(short ready_events) override {
    for (const auto& rail : rails_) rail->disarm(ready_events);
  }

 private:
  size_t count(auto holds) {
    return std::ranges::count_if(rails_, [&](const auto& rail) { return holds(*rail); });
  }

  Rails rails_;
  const os::WatchList& alarms_;
  RoundRobin<Message> sends_{rails_.size()};
  RoundRobin<Receive> receives_{rails_.size()};
};

}  // namespace

std::unique_ptr<Channel> join_rails(Rails rails, const os::WatchList& alarms) {
  return std::make_unique<MultirailChannel>(std::move(rails), alarms);
}

}  // namespace convoke::fabric
