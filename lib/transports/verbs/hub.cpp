#include "transports/verbs/hub.hpp"

#include "base/log.hpp"
#include "topology/nearness.hpp"

namespace convoke::verbs {
namespace {

// The arenas' sizes, as multiples of the lane's largest message.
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
  const std::string gpu = gpu_in_use();
  std::vector<Port> ordered;
  for (const std::string& device : gpu.empty() ? topology::nearest_first(devices, rank)
                                               : topology::nearest_first(devices, gpu)) {
    for (const Port& port : ports) {
      if (port.usable() && port.device->name() == device) ordered.push_back(port);
    }
  }
  return ordered;
}

}  // namespace

Hub::Hub(const LaneShape& shape)
    : rank_(shape.rank),
      options_(shape.rdma),
      largest_message_(shape.largest_message),
      inbound_(largest_lease(shape), kInboundMessages),
      outbound_(largest_lease(shape), kOutboundMessages),
      probe_(outbound_.take(Arena::kPage)) {
  add_rails(shape.size);
  for (const Rail& rail : rails_) {
    watched_.add(rail.completion_events());
    watched_.add_changes_of(rail.device().events().unread());
    watched_.add_changes_of(rail.device().events().fatal_news());
  }
}

void Hub::add_rails(int ranks) {
  const std::vector<Port> ports = find_ports(options_);
  std::string problem = list_problems(ports);
  for (const Port& port : usable_nearest_first(ports, rank_)) {
    try {
      if (rails_.size() < kMostPorts) rails_.emplace_back(port, ranks, inbound_, outbound_);
    } catch (const Error& error) {
      problem = error.message;
      log(CONVOKE_LOG_INFO, "rank {} does without {}: {}", rank_, port.report.name, problem);
    }
  }
  if (rails_.empty()) throw Error(CONVOKE_ERROR_SYSTEM, problem);
}

// Without the lock, the control thread could be replacing the connection behind the descriptor.
void Hub::watch(network::LaneSocket& socket, Channel& channel) {
  const auto lock = socket.lock();
  watched_.add_changes_of(socket.fd());
  channels_by_socket_[socket.fd()] = &channel;
}

void Hub::forget(network::LaneSocket& socket) {
  const auto lock = socket.lock();
  if (channels_by_socket_.erase(socket.fd()) > 0) watched_.remove(socket.fd());
}

// A completion that is already in the queue raises no event, so each rail is polled after its
// notification has been requested.
pollfd Hub::arm() {
  if (!std::exchange(armed_, true)) {
    for (Rail& rail : rails_) {
      ibv_req_notify_cq(rail.receive_completions(), 0);
      rail.poll();
    }
  }
  return watched_.handle();
}

void Hub::disarm(short ready_events) {
  if (!std::exchange(armed_, false) || ready_events == 0) return;
  watched_.for_each_ready([this](int fd) {
    for (Rail& rail : rails_) {
      if (rail.completion_events() == fd) rail.clear_completion_events();
      if (rail.device().events().unread() == fd) rail.device().events().read();
    }
    const auto channel = channels_by_socket_.find(fd);
    if (channel != channels_by_socket_.end()) channel->second->closed(Check::thorough);
  });
}

}  // namespace convoke::verbs
