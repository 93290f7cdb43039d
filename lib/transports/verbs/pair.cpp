#include "transports/verbs/pair.hpp"

#include "topology/nearness.hpp"

namespace convoke::verbs {

Pair::Pair(Hub& hub, QueuePairs paths)
    : hub_(hub), paths_(std::move(paths)), frame_path_(std::countr_zero(usable())) {}

PathSet Pair::usable() const {
  uint32_t fastest = 0;
  for (const auto& path : paths_) {
    if (path->is_proven()) fastest = std::max(fastest, path->speed());
  }
  PathSet chosen = 0;
  for (size_t path = 0; path < paths_.size(); ++path) {
    if (paths_[path]->is_proven() && !is_slow(paths_[path]->speed(), fastest)) chosen |= 1 << path;
  }
  return chosen;
}

PathSet Pair::paths_for(size_t size, PathSet preferred) const {
  PathSet chosen = usable();
  if ((chosen & preferred) != 0) chosen &= preferred;
  while (std::popcount(chosen) > most_stripes(size)) chosen ^= std::bit_floor(chosen);
  return chosen;
}

const Device& Pair::device_near(const DevicePages& gpu) {
  const Device*& nearest = device_near_gpu_[gpu.pci_address];
  if (nearest != nullptr) return *nearest;

  std::vector<std::string> names;
  std::map<std::string, const Device*> devices;
  for (size_t path = 0; path < paths_.size(); ++path) {
    const Device& device = paths_[path]->rail().device();
    if (has(usable(), path) && devices.emplace(device.name(), &device).second) {
      names.push_back(device.name());
    }
  }
  nearest = devices[topology::nearest_first(std::move(names), gpu.pci_address).front()];
  return *nearest;
}

PathSet Pair::paths_near(const Region* region) {
  if (region == nullptr || !region->device) return 0;
  const Device& nearest = device_near(*region->device);
  PathSet near = 0;
  for (size_t path = 0; path < paths_.size(); ++path) {
    if (&paths_[path]->rail().device() == &nearest) near |= 1 << path;
  }
  return near;
}

bool Pair::pin(Region* region, PathSet paths, bool for_writing) const {
  if (region == nullptr) return false;
  for (size_t path = 0; path < paths_.size(); ++path) {
    if (!has(paths, path)) continue;
    const Pin& pin = paths_[path]->rail().device().pin(*region);
    if (pin.memory && (pin.writable || !for_writing)) continue;
    // Host memory can be copied through the arena instead, but the CPU cannot copy a GPU's.
    if (region->device) throw Error(CONVOKE_ERROR_SYSTEM, pin.problem);
    return false;
  }
  return true;
}

const ibv_mr& Pair::pinned(Region& region, size_t path) const {
  return *paths_[path]->rail().device().pin(region).memory;
}

void Pair::return_credit() {
  if (++credits_owed_ >= kCredits / 2)
    frames().send_inline(frame_for(Frame::Kind::credit), {}, false);
}

}  // namespace convoke::verbs
