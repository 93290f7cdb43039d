// Which routes a dial may take.
#include "network/dial.hpp"

namespace convoke::network {
namespace {

// Long enough for a lost SYN to be sent again, and for the member to dial back.
constexpr Duration kTimeForPayloadRoutes = std::chrono::seconds(3);

}  // namespace

std::vector<Route> Dial::routes() {
  std::vector<Route> routes;
  if (may_use_tcp()) routes = tcp_routes();
  std::stable_partition(routes.begin(), routes.end(), [this](const Route& route) {
    const auto* endpoint = std::get_if<Endpoint>(&route);
    return endpoint == nullptr || endpoint->address != options_.last_resort;
  });
  if (may_use_local_socket()) {
    routes.insert(routes.begin(), LocalRoute{context_.book.peer(target_.member).local_name});
  }
  return routes;
}

std::vector<Route> Dial::tcp_routes() {
  const AddressBook& book = context_.book;
  if (options_.only_route) {
    if (moves_a_socket() && !options_.carries_payload) management_allowed_from_ = Time();
    return {options_.only_route->target};
  }

  std::vector<Route> routes;
  std::vector<Route> managed;
  bool has_payload_route = false;
  for (Route& route : book.tcp_routes(target_.member)) {
    const Medium medium = book.medium(target_.member, route);
    has_payload_route |= medium == Medium::payload;
    (medium == Medium::management ? managed : routes).push_back(std::move(route));
  }
  const bool is_control = target_.purpose.control;
  routes.insert(is_control ? routes.begin() : routes.end(), managed.begin(), managed.end());

  // RDMA needs no IP network of its own, so a pair may set it up over the management network.
  const bool may_resort =
      may_use_rdma() && !options_.carries_payload && book.must_avoid_management(target_.member);
  if (is_control || (may_resort && !has_payload_route)) {
    management_allowed_from_ = Time();
  } else if (may_resort && management_allowed_from_ == kNever) {
    management_allowed_from_ = from_now(std::min(kTimeForPayloadRoutes, timeout_ / 2));
  }
  return routes;
}

std::string Dial::prepare(const Endpoint& endpoint, int socket) const {
  const AddressBook& book = context_.book;
  const auto [member, purpose] = target_;
  if (management_allowed_from_ != Time() && book.medium(member, endpoint) == Medium::management) {
    return "it would cross the management network";
  }
  if (purpose.flow != 0 && !os::is_spare_descriptor(socket)) {
    return "this rank has no descriptor to spare";
  }
  if (options_.only_route && !tie_to_route(socket, *options_.only_route)) {
    return "cannot send through the rail's interface";
  }
  return "";
}

TransportSet Dial::shared_transports() const {
  const TransportSet own = context_.book.peer(context_.identity.self).member.transports;
  return {own.bits & context_.book.peer(target_.member).member.transports.bits};
}

bool Dial::may_use_local_socket() const {
  if (target_.purpose.is_further_path() || moves_a_socket()) return false;
  return target_.purpose.control ||
         (shared_transports().has(CONVOKE_TRANSPORT_SHM) && segments_pass_);
}

bool Dial::may_use_rdma() const { return shared_transports().has_rdma(); }

// The RDMA transports are set up over TCP.
bool Dial::may_use_tcp() const {
  return target_.purpose.control || shared_transports().has(CONVOKE_TRANSPORT_TCP) ||
         may_use_rdma();
}

std::string Dial::advice() const {
  if (!may_use_tcp()) {
    return may_use_local_socket() || !segments_pass_
               ? "shared memory does not reach it, so allow tcp in CONVOKE_TRANSPORTS on both ranks"
               : "the two ranks allow neither shm nor tcp in common; check CONVOKE_TRANSPORTS";
  }
  if (management_allowed_from_ != Time() && context_.book.must_avoid_management(target_.member)) {
    return std::string(kManagementAdvice);
  }
  return "behind a firewall, set CONVOKE_PORTS to ports that are open; behind NAT, set "
         "CONVOKE_ADVERTISE; if an address is missing, check CONVOKE_INTERFACES";
}

}  // namespace convoke::network
