#include "rig.hpp"

#include <dirent.h>
#include <netinet/in.h>

#include "network/sockets.hpp"

namespace convoke::network {

Rig::Rig(int size, Placement placement) : ranks(size) {
  const auto job = WireReader(random_bytes(8)).get<uint64_t>();
  for (int rank = 0; rank < size; ++rank) {
    const JoinOptions options = {.rank = rank, .size = size, .local = true};
    ranks[rank].identity = {job, rank, size, "sesame"};
    ranks[rank].listeners = Listeners::open(options, list_interfaces());
    PeerAddresses& peer = peers.emplace_back(own_addresses(
        {.transports = TransportSet::all()}, ranks[rank].listeners, options, {}, std::nullopt));
    peer.host = hosts.emplace_back(std::make_shared<HostAddresses>(*peer.host));
    if (placement == Placement::apart) peer.local_name += "-elsewhere";
  }
}

void Rig::start(Duration peer_timeout) {
  for (Rank& rank : ranks) start(rank, peer_timeout);
}

void Rig::start(Rank& rank, Duration peer_timeout) {
  AddressBook book({});
  book.add(0, peers);
  rank.network.emplace(loop, rank.identity, std::move(book), rank.listeners, peer_timeout,
                       kLargestControlFrame);
  rank.network->deliver_to(rank.seen);
}

void Rig::run_until(const std::function<bool()>& condition) {
  const Time deadline = Clock::now() + kPatience / 2;
  while (!condition()) {
    if (Clock::now() > deadline)
      throw std::runtime_error("what the test waited for never happened");
    loop.run_one(from_now(std::chrono::milliseconds(1)));
  }
}

std::string Rig::receive(const Connection& lane, size_t size) {
  std::string bytes(size, '\0');
  std::span<char> rest = bytes;
  run_until([&] {
    const ssize_t count =
        lane.tls ? lane.tls->read(rest) : ::recv(descriptor_of(lane), rest.data(), rest.size(), 0);
    if (count > 0) rest = rest.subspan(count);
    return rest.empty();
  });
  return bytes;
}

void Rig::run_for(Duration span) {
  run_until([end = Clock::now() + span] { return Clock::now() >= end; });
}

namespace {

// Returns whether the dial gave a connection.
bool dial_to_the_end(Rig& rig, MemberId from, MemberId to, Purpose purpose) {
  const Recorder& seen = rig[from].seen;
  const size_t connected = seen.connected.size();
  const size_t failures = seen.failures.size();
  rig[from].network->dial(to, purpose);
  rig.run_until(
      [&] { return seen.connected.size() > connected || seen.failures.size() > failures; });
  return seen.connected.size() > connected;
}

}  // namespace

void Rig::connect(MemberId from, MemberId to, Purpose purpose) {
  if (dial_to_the_end(*this, from, to, purpose)) return;
  throw std::runtime_error(ranks[from].seen.failures.back().attempts);
}

DialFailure Rig::fail_to_connect(MemberId from, MemberId to, Purpose purpose) {
  if (dial_to_the_end(*this, from, to, purpose)) throw std::runtime_error("the dial succeeded");
  return ranks[from].seen.failures.back();
}

HeldPort::HeldPort(Manner manner, uint16_t wanted) : socket(open_tcp_socket(AF_INET)) {
  const SocketAddress address({ip("127.0.0.1"), wanted});
  sockaddr_in bound = {};
  socklen_t size = sizeof bound;
  if (::bind(socket.get(), address.get(), address.size()) != 0 ||
      (manner == Manner::silent && ::listen(socket.get(), SOMAXCONN) != 0) ||
      ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    fail_with_errno("hold a port");
  }
  port = ntohs(bound.sin_port);
}

os::Descriptor connect_to_loopback(uint16_t port) {
  const SocketAddress address({ip("127.0.0.1"), port});
  os::Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::connect(socket.get(), address.get(), address.size()) != 0) fail_with_errno("connect");
  return socket;
}

void send_bytes(int socket, std::string_view bytes) {
  if (::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes)) {
    fail_with_errno("send");
  }
}

void send_bytes(const Connection& lane, std::string_view bytes) {
  if (!lane.tls) return send_bytes(descriptor_of(lane), bytes);
  if (lane.tls->write(bytes) != std::ssize(bytes)) fail_with_errno("send");
}

std::string peek(int socket) {
  char bytes[256];
  const ssize_t got = ::recv(socket, bytes, sizeof bytes, MSG_DONTWAIT | MSG_PEEK);
  return {bytes, got > 0 ? static_cast<size_t>(got) : 0};
}

bool has_closed(const os::Descriptor& socket) {
  char bytes[256];
  const ssize_t got = ::recv(socket.get(), bytes, sizeof bytes, MSG_DONTWAIT);
  return got == 0 || (got < 0 && !would_block());
}

IpAddress ip(const std::string& literal) {
  const auto address = IpAddress::parse(literal);
  if (!address) throw std::invalid_argument(literal);
  return *address;
}

int count_entries(const char* folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(::opendir(folder), ::closedir);
  int count = 0;
  while (::readdir(entries.get()) != nullptr) ++count;
  return count;
}

}  // namespace convoke::network
