// JAX's CPU devices as Convoke's ranks. Each device is one rank of the world.
#pragma once

#include <convoke.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace convoke::jax {

using DeviceIds = std::span<const int32_t>;

struct Device {
  int32_t id;
  int process;
  int rank;
};

// A communicator, and the device behind each of its ranks.
struct Group {
  convoke_comm* comm = nullptr;
  std::vector<const Device*> members;

  // Ranks are numbered within the group, which means little to JAX's user.
  std::string explain(const convoke_outcome& outcome) const {
    std::string message = outcome.message;
    for (const int rank : std::span(outcome.ranks_at_fault, outcome.fault_count)) {
      const Device& device = *members.at(rank);
      message += " [rank " + std::to_string(rank) + " is JAX process " +
                 std::to_string(device.process) + ", device " + std::to_string(device.id) + "]";
    }
    return message;
  }

  void check(convoke_status status) const {
    if (status == CONVOKE_OK) return;
    convoke_outcome outcome = CONVOKE_OUTCOME_INIT;
    convoke_last_outcome(&outcome);
    throw std::runtime_error(explain(outcome));
  }
};

// It is filled before XLA runs anything, and only gains subgroups afterwards.
class Devices {
 public:
  // Call it in the order of the ranks.
  void add(int32_t id, int process) {
    const Device device{id, process, static_cast<int>(devices_.size())};
    ranks_.push_back(&devices_.emplace(id, device).first->second);
  }

  // It keeps a copy of `world`, which Python would close at exit while programs are still queued.
  convoke_status attach(int32_t id, convoke_comm* world) {
    std::vector<int> everyone(ranks_.size());
    std::iota(everyone.begin(), everyone.end(), 0);
    Group& copy = worlds_[id] = {.members = ranks_};
    return convoke_comm_subgroup(world, everyone.data(), everyone.size(), 0, nullptr, &copy.comm);
  }

  int rank(int32_t id) const { return devices_.at(id).rank; }

  const Group& world(int32_t self) const { return worlds_.at(self); }

  const Group& subgroup(int32_t self, DeviceIds ids, int32_t chain) {
    const std::scoped_lock lock(mutex_);
    Group& group = subgroups_[{self, chain, {ids.begin(), ids.end()}}];
    if (group.comm != nullptr) return group;

    std::vector<int> ranks;
    group.members.clear();
    for (const int32_t id : ids) {
      group.members.push_back(&devices_.at(id));
      ranks.push_back(rank(id));
    }
    const Group& parent = world(self);
    parent.check(convoke_comm_subgroup(parent.comm, ranks.data(), ranks.size(), chain, nullptr,
                                       &group.comm));
    return group;
  }

  // The sum over all of this process's communicators.
  uint64_t count(convoke_counter counter) {
    const std::scoped_lock lock(mutex_);
    uint64_t total = 0;
    const auto include = [&](const Group& group) {
      if (group.comm == nullptr) return;
      uint64_t value = 0;
      convoke_comm_counter(group.comm, counter, CONVOKE_ALL_PEERS, CONVOKE_TRANSPORT_NONE, &value);
      total += value;
    };
    for (const auto& [self, group] : worlds_) include(group);
    for (const auto& [key, group] : subgroups_) include(group);
    return total;
  }

 private:
  struct SubgroupKey {
    int32_t self;
    int32_t chain;
    std::vector<int32_t> ids;
    auto operator<=>(const SubgroupKey&) const = default;
  };

  std::map<int32_t, Device> devices_;
  std::vector<const Device*> ranks_;
  std::map<int32_t, Group> worlds_;
  std::mutex mutex_;
  std::map<SubgroupKey, Group> subgroups_;
};

}  // namespace convoke::jax
