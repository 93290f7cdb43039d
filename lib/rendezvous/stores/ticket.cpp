// A ticket holds the address and key of a store that some process serves for as long as it runs.
// That process need not be rank 0, or a rank at all.
#include <unistd.h>

#include "base/random.hpp"
#include "network/listeners.hpp"
#include "os/local_socket.hpp"
#include "rendezvous/stores/tcp_server.hpp"

namespace convoke {
namespace {

using network::IpAddress;

// A ticket is this word, the wire version, the port, the server's id and key, the meeting's id, and
// as many addresses as fit, each after its length.
constexpr std::string_view kMagic = "CNVK";
constexpr size_t kIdBytes = 8;
constexpr size_t kKeyBytes = 16;

struct TicketServer {
  explicit TicketServer(const JoinOptions& options) {
    network::TcpListeners listeners = network::listen_within(options, network::list_interfaces());
    port = listeners.port;
    addresses = std::move(listeners.addresses);
    std::erase_if(addresses, [](const IpAddress& address) { return address.is_loopback(); });
    std::stable_partition(addresses.begin(), addresses.end(), std::mem_fn(&IpAddress::is_v4));

    const std::string local_name = tcp_store::local_name_of({.port = port});
    if (os::Descriptor local = os::listen_locally(local_name)) {
      listeners.sockets.push_back(std::move(local));
    }
    server.emplace(std::move(listeners.sockets))
        .start({.job = deserialize<uint64_t>(id), .key = key}, 1);
  }

  const pid_t owner = ::getpid();
  const std::string id = random_bytes(kIdBytes);
  const std::string key = random_bytes(kKeyBytes);
  uint16_t port = 0;
  std::vector<IpAddress> addresses;
  std::optional<tcp_store::Server> server;
};

// It is never destroyed. A forked child has none of its threads, and starts its own.
const TicketServer& ticket_server(const JoinOptions& options) {
  static auto& mutex = *new std::mutex;
  static auto& servers = *new std::vector<const TicketServer*>;
  const std::lock_guard lock(mutex);
  if (servers.empty() || servers.back()->owner != ::getpid()) {
    servers.push_back(new TicketServer(options));
  }
  return *servers.back();
}

}  // namespace

convoke_ticket issue_ticket(const JoinOptions& options) {
  const TicketServer& server = ticket_server(options);
  std::string bytes = std::string(kMagic) + serialize(kWireVersion, server.port) + server.id +
                      server.key + random_bytes(kIdBytes);
  convoke_ticket ticket = {};
  for (const IpAddress& address : server.addresses) {
    const std::span<const uint8_t> part = address.significant_bytes();
    if (bytes.size() + 1 + part.size() > sizeof ticket.bytes) break;
    (bytes += static_cast<char>(part.size())).append(part.begin(), part.end());
  }
  bytes.copy(ticket.bytes, bytes.size());
  return ticket;
}

std::shared_ptr<const StoreAddress> store_of(const convoke_ticket& ticket) {
  WireReader reader({ticket.bytes, sizeof ticket.bytes});
  if (reader.take(kMagic.size()) != kMagic || reader.get<uint32_t>() != kWireVersion) {
    refuse(
        "the ticket does not come from this release of Convoke, which every rank must "
        "load");
  }
  StoreAddress address = {.kind = StoreAddress::Kind::ticket, .port = reader.get<uint16_t>()};
  address.ticket = {reader.get<uint64_t>(), std::string(reader.take(kKeyBytes))};
  address.ticket.prefix = to_hex(reader.take(kIdBytes));
  while (reader.remaining() > 0) {
    const size_t size = reader.get<uint8_t>();
    if (size != 4 && size != 16) break;
    IpAddress ip = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
    std::ranges::copy(reader.take(size), ip.bytes.end() - size);
    address.ticket.addresses.push_back(ip);
  }
  return std::make_shared<const StoreAddress>(std::move(address));
}

}  // namespace convoke
