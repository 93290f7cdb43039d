// Memory that is promised to stay mapped, and that transports may therefore pin or share. Nothing
// outlives the promise, since a cache keyed by address would go stale after munmap.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "os/descriptor.hpp"

namespace convoke {

// What a NIC needs to know of a GPU's memory, which the host must never touch.
struct DevicePages {
  struct DmaBuf {
    os::Descriptor descriptor;
    size_t offset = 0;  // of the region's first byte
  };

  int ordinal = 0;
  std::string pci_address;
  std::function<DmaBuf()> export_dma_buf;  // throws an Error that says why it cannot
  int fabric_interface = 0;                // the vendor's value of libfabric's fi_hmem_iface
};

// Any thread may use it.
class Region {
 public:
  explicit Region(std::span<std::byte> bytes, std::optional<DevicePages> device = std::nullopt,
                  os::Descriptor segment = {})
      : bytes(bytes), device(std::move(device)), segment(std::move(segment)) {}

  // What `make` returned when `owner` first asked, such as a NIC's registration. It ends with the
  // region, and should keep its owner alive, so that no other takes the owner's address.
  template <class Make>
  auto attachment(const void* owner, Make make) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<void>& kept = attachments_[owner];
    if (!kept) kept = make();
    return std::static_pointer_cast<typename decltype(make())::element_type>(kept);
  }

  // A forked child has the bytes, but not the descriptor.
  bool allows_zero_copy() const { return segment && fork_generation_ == os::fork_generation(); }

  const std::span<std::byte> bytes;
  const std::optional<DevicePages> device;
  const os::Descriptor segment;  // if set, the host's other ranks can map the bytes through it

  bool is_outdated = false;  // it has lost pages; the registry's lock guards this

 private:
  const uint32_t fork_generation_ = os::fork_generation();
  std::mutex mutex_;
  std::map<const void*, std::shared_ptr<void>> attachments_;
};

// While this lives, find_region finds its region.
class Registration {
 public:
  explicit Registration(std::shared_ptr<Region> region);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

 private:
  std::shared_ptr<Region> region_;
};

// A region that holds all these bytes, or null. Keep it no longer than the transfer that needs it.
std::shared_ptr<Region> find_region(const void* data, size_t size);

// The same, for a region that allows zero copy.
std::shared_ptr<Region> find_shared_region(const void* data, size_t size);

// The PCI address of the GPU that has regions. Empty if none has, or several have.
std::string gpu_in_use();

// Whether the memlock limit is so high that memory may stay pinned just for speed. An ordinary
// account may pin only 8 MiB in all, and the transports' own buffers need that.
bool may_pin_freely();

// Cuts these bytes off from a peer that might yet write them, by replacing the pages that they
// touch with zeroed ones. Segments and NICs keep the old pages, so their regions are never found
// again.
void take_back_pages(std::span<const std::byte> bytes) noexcept;

}  // namespace convoke
