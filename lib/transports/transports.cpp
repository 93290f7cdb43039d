#include "transports/transports.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/name_filter.hpp"
#include "transports/negotiation.hpp"
#include "transports/rdma_hardware.hpp"
#include "transports/shm/shm.hpp"
#include "transports/tcp/tcp.hpp"

namespace convoke {
namespace {

bool may_use_native_fabric(const RdmaOptions& options) {
  const std::vector<std::string> native = native_fabric_devices();
  return std::ranges::any_of(native, [&](const std::string& device) {
    return name_filter::allows_port(options.devices, device, native);
  });
}

}  // namespace

const RdmaKind& rdma_kind(convoke_transport transport) {
  for (const auto& [listed, kind] : kRdmaKinds) {
    if (listed == transport) return *kind;
  }
  fail(CONVOKE_ERROR_UNSUPPORTED, "{} is not in kRdmaKinds", kTransportNames[transport]);
}

TransportSet usable_transports(TransportSet allowed, bool named, const RdmaOptions& options,
                               Encryption encryption) {
  std::string reasons;
  bool wanted = named;
  for (const convoke_transport kind : kRdmaTransports) {
    if (!allowed.has(kind)) continue;
    const std::string obstacle =
        encryption == Encryption::always
            ? "it carries plain text, which CONVOKE_ENCRYPTION=always rules out"
            : rdma_kind(kind).obstacle(options, named);
    if (obstacle.empty()) continue;
    allowed.remove(kind);
    if (kind == CONVOKE_TRANSPORT_VERBS && !options.devices.empty()) wanted = true;
    reasons +=
        text("{}{} is unusable: {}", reasons.empty() ? "" : "; ", kTransportNames[kind], obstacle);
  }
  // Verbs would take such a host's management port, or Omni-Path, which emulates it in the kernel.
  if (allowed.has(CONVOKE_TRANSPORT_FABRIC) && may_use_native_fabric(options)) {
    allowed.remove(CONVOKE_TRANSPORT_VERBS);
    wanted = named;
  }
  if (allowed.bits == 0) {
    fail(CONVOKE_ERROR_UNSUPPORTED, "CONVOKE_TRANSPORTS leaves no transport: {}", reasons);
  }
  if (!reasons.empty()) log(wanted ? CONVOKE_LOG_WARNING : CONVOKE_LOG_DEBUG, "{}", reasons);
  return allowed;
}

std::unique_ptr<Channel> Transports::open(int peer, Connection connection,
                                          std::atomic<convoke_transport>& chosen) {
  if (connection.transports.has_rdma()) {
    return negotiate(*this, peer, std::move(connection), chosen);
  }
  const convoke_transport kind = connection.transports.has(CONVOKE_TRANSPORT_SHM)
                                     ? CONVOKE_TRANSPORT_SHM
                                     : CONVOKE_TRANSPORT_TCP;
  std::unique_ptr<Channel> channel = plain(kind).open(peer, std::move(connection));
  log(CONVOKE_LOG_DEBUG, "rank {} reaches rank {} over {}", rank(), peer, kTransportNames[kind]);
  chosen = kind;
  return channel;
}

Transport& Transports::plain(convoke_transport kind) {
  std::unique_ptr<Transport>& transport = plain_[kind];
  if (!transport) {
    transport =
        kind == CONVOKE_TRANSPORT_SHM ? make_shm_transport(shape_) : make_tcp_transport(shape_);
  }
  return *transport;
}

RdmaTransport& Transports::rdma(convoke_transport kind) {
  std::unique_ptr<RdmaTransport>& transport = rdma_[kind];
  if (!transport) transport = rdma_kind(kind).make(shape_);
  return *transport;
}

void Transports::clear() {
  plain_.clear();
  rdma_.clear();
  timer_.reset();
}

}  // namespace convoke
