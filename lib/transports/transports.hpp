// Chooses among the transports.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include "network/join_options.hpp"
#include "os/timer.hpp"
#include "transports/rdma.hpp"
#include "transports/transport.hpp"

namespace convoke {

// Best first.
inline constexpr auto kRdmaKinds = std::to_array<std::pair<convoke_transport, const RdmaKind*>>({
    {CONVOKE_TRANSPORT_VERBS, &kVerbs},
    {CONVOKE_TRANSPORT_FABRIC, &kFabric},
});
static_assert(kRdmaKinds.size() == kTransportNames.size() - (CONVOKE_TRANSPORT_TCP + 1),
              "each transport after tcp needs a row in kRdmaKinds and a name in kTransportNames");

inline constexpr auto kRdmaTransports =
    std::apply([](auto... rows) { return std::array{rows.first...}; }, kRdmaKinds);

const RdmaKind& rdma_kind(convoke_transport transport);

// Those of `allowed` that this rank should offer its peers. `named`: the user listed them, and so
// is told of each that is left out. Throws if that leaves none.
TransportSet usable_transports(TransportSet allowed, bool named, const RdmaOptions& options,
                               Encryption encryption = Encryption::automatic);

// One lane's transports, each made on first use. They must outlive their channels.
class Transports {
 public:
  explicit Transports(LaneShape shape) : shape_(std::move(shape)) {}

  // `chosen` is set once the pair has agreed, which may be when the channel is first used.
  std::unique_ptr<Channel> open(int peer, Connection connection,
                                std::atomic<convoke_transport>& chosen);

  Transport& plain(convoke_transport kind);
  RdmaTransport& rdma(convoke_transport kind);
  int rank() const { return shape_.rank; }
  const RdmaOptions& rdma_options() const { return shape_.rdma; }

  // One for all the pairs that are polling for their proofs.
  os::Timer& timer() { return timer_ ? *timer_ : timer_.emplace(); }

  void clear();

 private:
  LaneShape shape_;
  std::map<convoke_transport, std::unique_ptr<Transport>> plain_;
  std::map<convoke_transport, std::unique_ptr<RdmaTransport>> rdma_;
  std::optional<os::Timer> timer_;
};

}  // namespace convoke
