#include "executor/device/peer_memory.hpp"

#include <random>

#include "base/error.hpp"

namespace convoke {
namespace {

// Pids repeat between containers.
uint64_t this_process() {
  static const uint64_t token = [] {
    std::random_device random;
    return uint64_t{random()} << 32 | random();
  }();
  return token;
}

}  // namespace

struct PeerMemory::Mapping {
  Mapping(cuda::Gpu& gpu, const WorkspaceCard& card) : gpu(gpu) {
    using namespace cuda;
    if (card.process == this_process()) {
      const auto owner = reinterpret_cast<Context>(card.context);
      address = card.address;
      if (owner != gpu.context) result = driver().enable_peer_access(owner, 0);
      if (result == kPeerAccessAlreadyEnabled) result = kSuccess;
      return;
    }
    result = static_cast<Result>(card.ipc_result);
    if (result == kSuccess) result = driver().open_ipc(&address, card.ipc_handle, kLazyPeerAccess);
    opened = result == kSuccess;
  }

  ~Mapping() {
    if (opened) gpu.errands.run([address = address] { cuda::driver().close_ipc(address); });
  }

  cuda::Gpu& gpu;
  cuda::Result result = cuda::kSuccess;
  cuda::Address address = 0;
  bool opened = false;
};

WorkspaceCard WorkspaceCard::of(const Workspace& workspace) {
  const cuda::Allocation& memory = workspace.device_memory();
  return {this_process(),
          cuda::address_of(workspace.gpu.context),
          cuda::address_of(memory.bytes.data()),
          memory.bytes.size(),
          memory.ipc_result,
          memory.ipc_handle};
}

PeerMemory::PeerMemory(cuda::Gpu& gpu, const WorkspaceCard& card)
    : opening_(gpu.errands.run([&gpu, card] { return std::make_shared<Mapping>(gpu, card); })),
      bytes_(card.bytes) {}

std::optional<cuda::Result> PeerMemory::outcome() {
  if (!mapping_ && opening_.wait_for(Duration::zero()) == std::future_status::ready) {
    mapping_ = opening_.get();
  }
  return mapping_ ? std::optional(mapping_->result) : std::nullopt;
}

const std::byte* PeerMemory::at(uint64_t offset, uint64_t bytes) const {
  if (!mapping_ || mapping_->result != cuda::kSuccess || offset > bytes_ ||
      bytes > bytes_ - offset) {
    fail(CONVOKE_ERROR_SYSTEM, "a peer's message lies outside its GPU workspace");
  }
  return cuda::pointer_to(mapping_->address + offset);
}

}  // namespace convoke
