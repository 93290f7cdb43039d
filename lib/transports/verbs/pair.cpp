#include "transports/verbs/pair.hpp"

#include "topology/nearness.hpp"

namespace convoke::verbs {

Pair::Pair(Hub& hub, QueuePairs rails)
    : hub_(hub), rails_(std::move(rails)), frame_rail_(std::countr_zero(rails_for(0))) {}

RailSet Pair::rails_for(size_t size) const {
  RailSet chosen = 0;
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    if (rails_[rail]->is_proven() && std::popcount(chosen) < most_stripes(size)) {
      chosen |= 1 << rail;
    }
  }
  return chosen;
}

RailSet Pair::rail_near(const Region* region) {
  if (region == nullptr || !region->device) return 0;
  const std::string& gpu = region->device->pci_address;
  RailSet& nearest = rail_near_gpu_[gpu];
  if (nearest != 0) return nearest;

  std::vector<std::string> devices;
  std::map<std::string, RailSet> rail_of_device;
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    const std::string& device = rails_[rail]->rail().device().name();
    if (rails_[rail]->is_proven() && rail_of_device.emplace(device, 1 << rail).second) {
      devices.push_back(device);
    }
  }
  return nearest = rail_of_device[topology::nearest_first(std::move(devices), gpu).front()];
}

bool Pair::pin(Region* region, RailSet rails, bool for_writing) const {
  if (region == nullptr) return false;
  for (size_t rail = 0; rail < rails_.size(); ++rail) {
    if (!has(rails, rail)) continue;
    const Pin& pin = rails_[rail]->rail().device().pin(*region);
    if (pin.memory && (pin.writable || !for_writing)) continue;
    // The processor must not copy it instead.
    if (region->device) throw Error(CONVOKE_ERROR_SYSTEM, pin.problem);
    return false;
  }
  return true;
}

const ibv_mr& Pair::pinned(Region& region, size_t rail) const {
  return *rails_[rail]->rail().device().pin(region).memory;
}

void Pair::repay() {
  if (++credits_owed_ >= kCredits / 2) frames().send_inline(stamp({}), {}, false);
}

}  // namespace convoke::verbs
