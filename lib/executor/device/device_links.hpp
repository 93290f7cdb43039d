// What a lane gains with its first call on a GPU's memory: an engine, and a wrapper on each
// channel.
#pragma once

#include <map>

#include "executor/device/channel.hpp"
#include "executor/links.hpp"

namespace convoke {

class DeviceLinks {
 public:
  // It must outlive the channels of `links`. `paths` has an entry for each rank.
  DeviceLinks(std::shared_ptr<Workspace> workspace, Links& links,
              std::span<std::atomic<convoke_gpu_path>> paths)
      : common_{DeviceEngine(std::move(workspace)), links.receive_buffers()},
        links_(links),
        paths_(paths) {
    for (const int peer : links.attached()) wrap(peer);
  }

  void wrap(int peer) {
    links_.wrap(peer, [&](std::unique_ptr<Channel> inner) {
      auto wrapper = std::make_unique<DeviceChannel>(
          std::move(inner), common_,
          DeviceChannel::Peer{peer, links_.traffic(peer).transport, paths_[peer]});
      channels_[peer] = wrapper.get();
      return wrapper;
    });
  }

  DeviceEngine& engine() { return common_.engine; }

  // Keeps the GPU and the peers going. True if anything has moved since it was last called.
  bool pump() {
    // Asking about a ticket starts the pending copies. While messages are moving, hold that back so
    // that one launch takes more of them.
    if (!common_.moved) engine().done(engine().last_ticket());
    for (const auto& [peer, channel] : channels_) channel->pump();
    return std::exchange(common_.moved, false);
  }

  TransferEvent event(int peer) {
    const auto found = channels_.find(peer);
    if (found == channels_.end()) return {engine().last_ticket()};
    return {engine().last_ticket(), found->second, found->second->reads()};
  }

  static bool awaits_peer(const TransferEvent& event) {
    return event.channel != nullptr && !event.channel->has_settled(event.reads);
  }

  bool has_reached(const TransferEvent& event) {
    return !awaits_peer(event) && engine().done(event.ticket);
  }

  // Visits the peers with which a read of an outbox is not settled yet.
  void for_each_awaited(auto visit) const {
    for (const auto& [peer, channel] : channels_) {
      if (!channel->has_settled(channel->reads())) visit(peer);
    }
  }

  bool is_idle() {
    bool awaits = false;
    for_each_awaited([&](int) { awaits = true; });
    return !awaits && engine().done(engine().last_ticket());
  }

  void reconsider_ipc(std::span<const int> peers) {
    for (const int peer : peers) {
      if (channels_.contains(peer)) channels_[peer]->reconsider_ipc();
    }
  }

 private:
  DeviceChannel::Common common_;
  Links& links_;
  std::span<std::atomic<convoke_gpu_path>> paths_;
  std::map<int, DeviceChannel*> channels_;
};

}  // namespace convoke
