#include "rendezvous/stores/tcp_protocol.hpp"

#include "base/hash.hpp"

namespace convoke::tcp_store {

using Kind = StoreAddress::Kind;

Access::Access(const JoinOptions& options) : address(*options.store) {
  if (address.kind == Kind::ticket) {
    credentials = {.job = address.ticket.server, .key = address.ticket.key};
    return;
  }
  if (options.local && !address.implies_one_host()) address.host = "127.0.0.1";

  // On a local socket, the user's own secret file only serves to let another user in.
  const bool is_local = address.kind == Kind::local;
  secret = options.authenticates ? chosen_or_own_secret(options, !is_local) : Secret{"anyone"};
  credentials = {mix(0, options.job), network::kStoreListener, options.authenticates, secret.bytes,
                 !is_local || !chosen_secret(options).bytes.empty()};
}

std::string Access::explain(const network::Greeting& refusal) const {
  if (refusal.answer == network::Answer::other_job) {
    return refusal.explain() + ", and all ranks of a job need the same CONVOKE_JOB";
  }
  if (refusal.answer != network::Answer::other_key) return refusal.explain();
  return text("{}: {}", refusal.explain(), advice_on(secret));
}

std::vector<network::Route> Access::routes() const {
  if (address.kind == Kind::local) return {network::LocalRoute{local_name_of(address)}};
  if (address.kind == Kind::tcp) return {network::route_to({address.host, address.port})};

  std::vector<network::Route> routes = {network::route_to({"127.0.0.1", address.port})};
  for (const network::IpAddress& ip : address.ticket.addresses) {
    routes.emplace_back(network::Endpoint{ip, address.port});
  }
  return routes;
}

std::string local_name_of(const StoreAddress& address) {
  if (address.kind == Kind::local) return "convoke-store/" + address.path;
  return text("convoke-port/{}:{}", address.on_loopback() ? address.host : "", address.port);
}

Request Request::decode(std::string_view frame) {
  auto request = deserialize<Request>(frame);
  if (request.verb > Verb::remove) refuse("its request is unknown");
  if (request.key.size() > kLongestKey) refuse("its key has more than {} bytes", kLongestKey);
  return request;
}

}  // namespace convoke::tcp_store
