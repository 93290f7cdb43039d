#include "transports/verbs/hub.hpp"

#include "base/log.hpp"
#include "topology/nearness.hpp"

namespace convoke::verbs {
namespace {

// The arenas' sizes, in a lane's largest messages.
constexpr size_t kInboundMessages = 3;
constexpr size_t kOutboundMessages = 4;

size_t largest_lease(const LaneShape& shape) {
  return std::max(shape.largest_message, kSmallestStripe);
}

std::vector<Port> usable_nearest_first(const std::vector<Port>& ports, int rank) {
  std::vector<std::string> devices;
  for (const Port& port : ports) {
    if (port.usable() && (devices.empty() || devices.back() != port.device->name())) {
      devices.push_back(port.device->name());
    }
  }
  std::vector<Port> ordered;
  for (const std::string& device : topology::nearest_first(std::move(devices), rank)) {
    for (const Port& port : ports) {
      if (port.usable() && port.device->name() == device) ordered.push_back(port);
    }
  }
  return ordered;
}

}  // namespace

Hub::Hub(const LaneShape& shape)
    : rank_(shape.rank),
      largest_message_(shape.largest_message),
      inbound_(largest_lease(shape), kInboundMessages),
      outbound_(largest_lease(shape), kOutboundMessages),
      probe_(outbound_.take(Arena::kPage)) {
  add_rails(shape.rdma);
  for (const Rail& rail : rails_) watched_.add(rail.notices());
}

void Hub::add_rails(const RdmaOptions& options) {
  const std::vector<Port> ports = find_ports(options);
  std::string problem = list_problems(ports);
  for (const Port& port : usable_nearest_first(ports, rank_)) {
    try {
      if (rails_.size() < kMostPorts) rails_.emplace_back(port, inbound_, outbound_);
    } catch (const Error& error) {
      problem = error.message;
      log(CONVOKE_LOG_INFO, "rank {} does without {}: {}", rank_, port.report.name, problem);
    }
  }
  if (rails_.empty()) throw Error(CONVOKE_ERROR_SYSTEM, problem);
}

void Hub::watch(int socket, Channel& channel) {
  watched_.add_changes_of(socket);
  channels_by_socket_[socket] = &channel;
}

void Hub::forget(int socket) {
  if (channels_by_socket_.erase(socket) > 0) watched_.remove(socket);
}

// What has come already raises no notice, so it is handed out before any channel looks again.
pollfd Hub::arm() {
  if (!std::exchange(armed_, true)) {
    for (Rail& rail : rails_) {
      ibv_req_notify_cq(rail.receipts(), 0);
      rail.poll();
    }
  }
  return watched_.handle();
}

void Hub::disarm(short ready_events) {
  if (!std::exchange(armed_, false) || ready_events == 0) return;
  watched_.for_each_ready([this](int fd) {
    for (Rail& rail : rails_) {
      if (rail.notices() == fd) rail.clear_notices();
    }
    const auto channel = channels_by_socket_.find(fd);
    if (channel != channels_by_socket_.end()) channel->second->closed(Check::thorough);
  });
}

}  // namespace convoke::verbs
