// Registers memory for the providers that need it.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "memory/regions.hpp"
#include "os/shared_memory.hpp"
#include "transports/fabric/library.hpp"

namespace convoke::fabric {

class Pin;
struct OpenPins;

// One endpoint's registrations. They may outlive it in a Region, but are closed by then.
class Registrar {
 public:
  Registrar(const fi_info& info, fid_domain& domain, fid_ep& endpoint);
  ~Registrar();

  // How the provider may use some bytes where they are.
  struct Access {
    void* descriptor = nullptr;
    std::shared_ptr<Pin> pin;  // which keeps the descriptor valid
  };

  // Null if the bytes must be copied, since they cannot be registered.
  std::optional<Access> access(std::span<const std::byte> bytes);

  // For memory that this transport owns. Throws if it cannot be registered.
  Access access_own(std::span<std::byte> bytes);

  // Lets `access` accept a GPU's region. Returns why it cannot, or an empty string.
  std::string admit(Region& region);

  bool pins_host_memory() const { return (mode_ & FI_MR_LOCAL) != 0; }
  bool binds_to_endpoint() const { return (mode_ & FI_MR_ENDPOINT) != 0; }

  // Those that the provider refuses to close are kept for another try.
  void close_all();

 private:
  std::shared_ptr<Pin> pin_of(Region& region);
  std::shared_ptr<Pin> make_pin(std::span<std::byte> bytes, const DevicePages* device);
  Owned<fid_mr> register_bytes(std::span<std::byte> bytes, const DevicePages* device);

  fid_domain& domain_;
  fid_ep& endpoint_;
  const int mode_;
  const bool reaches_gpus_;
  const std::string provider_;
  uint64_t last_key_ = 0;
  std::shared_ptr<OpenPins> open_;
  std::vector<std::weak_ptr<Pin>> gpu_pins_;
};

// Registered buffers of one size. It grows to the most that were in use at once.
class BufferPool {
  struct Slot {
    std::byte* data;
    void* descriptor;
  };
  struct GiveBack {
    void operator()(Slot* slot) const { pool->free_.push_back(slot); }
    BufferPool* pool;
  };

 public:
  using Buffer = std::unique_ptr<Slot, GiveBack>;

  BufferPool(Registrar& registrar, size_t buffer_bytes, size_t buffers_per_chunk);

  Buffer take();
  size_t in_use() const { return chunks_.size() * buffers_per_chunk_ - free_.size(); }

 private:
  struct Chunk {
    os::Mapping pages;
    Registrar::Access access;
    std::vector<Slot> slots;
  };

  void grow();

  Registrar& registrar_;
  const size_t stride_;
  const size_t buffers_per_chunk_;
  std::vector<Chunk> chunks_;
  std::vector<Slot*> free_;
};

using Buffer = BufferPool::Buffer;

}  // namespace convoke::fabric
