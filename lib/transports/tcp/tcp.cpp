// The TCP transport: connects a multipath stream to the kernel, the control thread and a lane.
#include "transports/tcp/tcp.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/change_watch.hpp"
#include "os/nic_state.hpp"
#include "transports/tcp/plain_socket.hpp"
#include "transports/tcp/stream.hpp"
#include "transports/tcp/tls_socket.hpp"

namespace convoke {
namespace tcp {
namespace {

using network::LaneSocket;

// The least time to wait for the rest of a TLS record, however short the peer timeout.
constexpr Duration kShortestRecordTimeout = std::chrono::seconds(3);

// Chunks that come early wait in their socket. Linux would grow its buffer only after they had
// stalled the connection.
constexpr size_t kReceiveBufferBytes = size_t{8} << 20;

class TcpChannel final : public Channel, private Network {
 public:
  TcpChannel(const LaneShape& shape, int peer, Connection connection,
             std::optional<os::ChangeWatch>& watch, CiphertextBuffer::Pool& pool)
      : ranks_{shape.rank, peer},
        first_(std::move(connection.socket)),
        source_(std::move(connection.paths)),
        watch_(watch),
        pool_(pool),
        stream_(*this,
                {.dialled_here = source_ && source_->dialled_first_here,
                 .socket = make_socket(first_, std::move(connection.tls))},
                {peer, shape.largest_message, source_ != nullptr}) {
    first_->set_use(LaneSocket::Use::payload);
  }

  size_t send(std::span<const Message> queue) override { return stream_.send(queue); }
  size_t receive(std::span<const Receive> queue) override { return stream_.receive(queue); }
  const Header* peek() override { return stream_.peek(); }
  bool closed(Check /*check*/) override { return stream_.closed(); }

  // Failover has put a new connection behind a socket's descriptor, which must be watched afresh.
  bool maintain() override {
    if (watches_first_) for_each_socket([this](LaneSocket& socket) { watch(socket); });
    return false;
  }

  pollfd arm(Interest interest) override {
    armed_on_first_ = false;
    stream_.maintain();
    if (interest.for_call) set_awaited(true);
    if (stream_.connections() > 1) return watch_->arm();
    if (std::exchange(watches_first_, false)) {
      const LaneSocket::Lock lock = first_->lock();
      watch_->remove(first_->fd());
    }
    armed_on_first_ = true;
    return first_->handle(
        static_cast<short>((interest.reading ? POLLIN : 0) | (interest.writing ? POLLOUT : 0)));
  }

  void disarm(short /*ready_events*/) override {
    armed_on_first_ = false;
    set_awaited(false);
  }

 private:
  Time now() override { return Clock::now(); }
  void dial_rails() override { source_->dial_rails(); }
  void dial_flow(size_t rail) override { source_->dial_flow(rail); }

  // No new connection is taken while the lane sleeps on the first alone. The peer would start to
  // use it, and that would not wake the lane.
  bool has_arrivals() const override { return source_->has_arrivals() && !armed_on_first_; }

  std::vector<Arrival> take_arrivals() override {
    std::vector<Arrival> arrivals;
    for (PathSource::Path& path : source_->take()) {
      const bool usable = path.socket && prepare(path);
      arrivals.push_back({path.rail, path.is_further_flow, path.dialled_here,
                          usable ? make_socket(path.socket, std::move(path.tls)) : nullptr});
    }
    return arrivals;
  }

  uint64_t interface_bytes(size_t rail) override {
    return os::bytes_sent_through(source_->interface(rail));
  }

  void show_rate(size_t rail, double bytes_per_second, bool is_set_aside) override {
    source_->set_rate(rail, {static_cast<float>(bytes_per_second), is_set_aside});
  }

  Duration peer_timeout() const { return source_ ? source_->peer_timeout : kForever; }

  std::unique_ptr<Socket> make_socket(std::shared_ptr<LaneSocket> socket,
                                      std::unique_ptr<network::Tls> tls) const {
    if (!tls) return std::make_unique<PlainSocket>(std::move(socket));
    tls->set_record_timeout(std::max(peer_timeout(), kShortestRecordTimeout));
    return std::make_unique<TlsSocket>(std::move(socket), std::move(tls), pool_, ranks_);
  }

  void for_each_socket(auto visit) {
    visit(*first_);
    std::erase_if(further_, [](const auto& socket) { return socket.expired(); });
    for (const auto& socket : further_) visit(*socket.lock());
  }

  void set_awaited(bool is_awaited) {
    if (!source_ || std::exchange(is_awaited_, is_awaited) == is_awaited) return;
    for_each_socket([&](LaneSocket& socket) { socket.lock()->is_awaited = is_awaited; });
  }

  // The lock keeps the control thread from putting a new connection behind the descriptor.
  void watch(LaneSocket& socket) {
    const LaneSocket::Lock lock = socket.lock();
    watch_->add(socket.fd());
    os::reserve_receive_buffer(socket.fd(), kReceiveBufferBytes);
  }

  // A rank that is short of descriptors does without the connection.
  bool prepare(const PathSource::Path& path) try {
    const auto wake_lane = first_->lock()->wake_lane;
    path.socket->lock()->wake_lane = wake_lane;
    path.socket->set_use(LaneSocket::Use::payload);
    if (!watch_) watch_.emplace();
    watch(*first_);
    watches_first_ = true;
    watch(*path.socket);
    further_.push_back(path.socket);
    return true;
  } catch (const Error& error) {
    log(CONVOKE_LOG_INFO, "cannot use a further connection to rank {}: {}", ranks_.peer,
        error.message);
    return false;
  }

  RankPair ranks_;
  std::shared_ptr<LaneSocket> first_;
  std::vector<std::weak_ptr<LaneSocket>> further_;
  std::shared_ptr<PathSource> source_;  // null within one host
  std::optional<os::ChangeWatch>& watch_;
  CiphertextBuffer::Pool& pool_;
  bool watches_first_ = false;
  bool armed_on_first_ = false;
  bool is_awaited_ = false;
  Stream stream_;
};

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(LaneShape shape) : shape_(std::move(shape)) {}

  std::unique_ptr<Channel> open(int peer, Connection connection) override {
    return std::make_unique<TcpChannel>(shape_, peer, std::move(connection), watch_, pool_);
  }

 private:
  LaneShape shape_;
  std::optional<os::ChangeWatch> watch_;  // what every channel of several connections sleeps on
  CiphertextBuffer::Pool pool_;
};

}  // namespace
}  // namespace tcp

std::unique_ptr<Transport> make_tcp_transport(const LaneShape& shape) {
  return std::make_unique<tcp::TcpTransport>(shape);
}

}  // namespace convoke
