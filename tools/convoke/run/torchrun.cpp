#include "run/torchrun.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/parse.hpp"
#include "os/descriptor.hpp"
#include "rendezvous/stores/address.hpp"
#include "settings/environment.hpp"

namespace convoke::tool {
namespace {

// PyTorch's store listens on every address, so the port must be free on all of them. This socket
// never listens.
int free_port() {
  const os::Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {.sin_family = AF_INET};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof(address);
  const bool is_bound = ::bind(socket.get(), generic, length) == 0 &&
                        ::getsockname(socket.get(), generic, &length) == 0;
  return is_bound ? ntohs(address.sin_port) : 0;
}

// Where rank 0 serves PyTorch's store. On several hosts the user's own choice stands. Otherwise it
// is the port after that of Convoke's store, if that is on rank 0's host.
Variables master_variables(const RunOptions& options, const Environment& environment) {
  if (options.hosts == 1) {
    return {{"MASTER_ADDR", "127.0.0.1"}, {"MASTER_PORT", std::to_string(free_port())}};
  }
  const auto store = parse_store_url(
      options.store.empty() ? parse::unquote(environment.get("CONVOKE_STORE")) : options.store);
  Variables variables;
  if (store->kind != StoreAddress::Kind::tcp) return variables;
  const int port = store->port < UINT16_MAX ? store->port + 1 : store->port - 1;
  if (!environment.has("MASTER_ADDR")) variables.emplace_back("MASTER_ADDR", store->host);
  if (!environment.has("MASTER_PORT")) variables.emplace_back("MASTER_PORT", std::to_string(port));
  return variables;
}

}  // namespace

Variables torchrun_job_variables(const RunOptions& options) {
  const Environment environment = Environment::of_this_process();
  const std::string size = std::to_string(options.ranks * options.hosts);
  Variables variables = master_variables(options, environment);
  variables.insert(variables.end(), {{"WORLD_SIZE", size},
                                     {"ROLE_WORLD_SIZE", size},
                                     {"LOCAL_WORLD_SIZE", std::to_string(options.ranks)},
                                     {"GROUP_RANK", std::to_string(options.host_index)},
                                     {"GROUP_WORLD_SIZE", std::to_string(options.hosts)}});
  // Inside a torchrun, the ranks would otherwise wait for its agent to serve their store.
  if (environment.has("TORCHELASTIC_USE_AGENT_STORE")) {
    variables.emplace_back("TORCHELASTIC_USE_AGENT_STORE", "False");
  }
  return variables;
}

Variables torchrun_rank_variables(int rank, int local_rank) {
  return {{"RANK", std::to_string(rank)},
          {"ROLE_RANK", std::to_string(rank)},
          {"LOCAL_RANK", std::to_string(local_rank)}};
}

}  // namespace convoke::tool
