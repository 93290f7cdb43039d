// Joins a multipath stream to the kernel, the control thread and a lane.
#include "transports/tcp/tcp.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/change_watch.hpp"
#include "os/nic_state.hpp"
#include "os/timer.hpp"
#include "transports/tcp/plain_socket.hpp"
#include "transports/tcp/stream.hpp"
#include "transports/tcp/tls_socket.hpp"

namespace convoke {
namespace tcp {
namespace {

constexpr Duration kSilenceCheckInterval = std::chrono::milliseconds(500);

// Chunks that come early wait in their socket. Linux would grow its buffer only after they had
// stalled the connection.
constexpr size_t kReceiveBufferBytes = size_t{8} << 20;

// What a lane sleeps on, for all its channels that have several connections.
struct Watch {
  Watch() { changes.add(timer.ring_in(kSilenceCheckInterval).fd); }

  os::ChangeWatch changes;
  os::Timer timer;
};

class TcpChannel final : public Channel, private Network {
 public:
  TcpChannel(const LaneShape& shape, int peer, Connection connection, std::optional<Watch>& watch,
             CiphertextBuffer::Pool& pool)
      : ranks_{shape.rank, peer},
        first_(std::make_shared<os::Descriptor>(std::move(connection.socket))),
        source_(std::move(connection.paths)),
        watch_(watch),
        pool_(pool),
        stream_(*this,
                {.dialled_here = source_ && source_->dialled_first_here,
                 .name = "the first",
                 .socket = make_socket(first_, std::move(connection.tls))},
                {peer, shape.largest_message, source_ != nullptr, peer_timeout()}) {
    if (connection.guard_route) connection.guard_route(shape.rank, first_);
  }

  size_t send(std::span<const Message> queue) override { return stream_.send(queue); }
  size_t receive(std::span<const Receive> queue) override { return stream_.receive(queue); }
  const Header* peek() override { return stream_.peek(); }
  bool closed(Check /*check*/) override { return stream_.closed(); }

  // A corrupted connection is not worth waiting for.
  bool wind_down() override try { return stream_.wind_down(); } catch (const Error&) {
    return true;
  }

  pollfd arm(Interest interest) override {
    armed_on_first_ = false;
    stream_.maintain();
    if (stream_.connections() > 1) {
      if (stream_.has_several_rails()) watch_->timer.ring_in(kSilenceCheckInterval);
      return watch_->changes.arm();
    }
    if (std::exchange(watches_first_, false)) watch_->changes.remove(first_->get());
    armed_on_first_ = true;
    const int events = (interest.reading ? POLLIN : 0) | (interest.writing ? POLLOUT : 0);
    return {first_->get(), static_cast<short>(events), 0};
  }

  void disarm(short /*ready_events*/) override { armed_on_first_ = false; }

 private:
  Time now() override { return Clock::now(); }
  void dial_rails() override { source_->dial_rails(); }
  void dial_flow(size_t rail) override { source_->dial_flow(rail); }

  // The peer uses a connection once this end has taken it, which a sleeper would not hear of.
  bool has_arrivals() const override { return source_->has_arrivals() && !armed_on_first_; }

  std::vector<Arrival> take_arrivals() override {
    std::vector<Arrival> arrivals;
    for (PathSource::Path& path : source_->take()) {
      const bool usable = path.socket && prepare(path);
      arrivals.push_back({path.rail, path.is_further_flow, path.dialled_here, std::move(path.name),
                          usable ? make_socket(path.socket, std::move(path.tls)) : nullptr});
    }
    return arrivals;
  }

  uint64_t interface_bytes(size_t rail) override {
    return os::bytes_sent_through(source_->interface(rail));
  }

  Duration peer_timeout() const { return source_ ? source_->peer_timeout : kForever; }

  std::unique_ptr<Socket> make_socket(std::shared_ptr<const os::Descriptor> socket,
                                      std::unique_ptr<network::Tls> tls) const {
    if (!tls) return std::make_unique<PlainSocket>(std::move(socket));
    tls->set_patience(std::max(peer_timeout(), kLeastPatience));
    return std::make_unique<TlsSocket>(std::move(socket), std::move(tls), pool_, ranks_);
  }

  // A rank that is short of descriptors does without the connection.
  bool prepare(const PathSource::Path& path) try {
    if (!watch_) watch_.emplace();
    if (!watches_first_) watch_->changes.add(first_->get());
    watches_first_ = true;
    watch_->changes.add(path.socket->get());
    for (const int socket : {first_->get(), path.socket->get()}) {
      os::reserve_receive_buffer(socket, kReceiveBufferBytes);
      if (path.rail != 0) os::probe_when_idle(socket, source_->peer_timeout / 2);
    }
    return true;
  } catch (const Error& error) {
    log(CONVOKE_LOG_INFO, "cannot use a further connection to rank {}: {}", ranks_.peer,
        error.message);
    return false;
  }

  RankPair ranks_;
  std::shared_ptr<const os::Descriptor> first_;
  std::shared_ptr<PathSource> source_;  // null within one host
  std::optional<Watch>& watch_;
  CiphertextBuffer::Pool& pool_;
  bool watches_first_ = false;
  bool armed_on_first_ = false;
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
  std::optional<Watch> watch_;
  CiphertextBuffer::Pool pool_;
};

}  // namespace
}  // namespace tcp

std::unique_ptr<Transport> make_tcp_transport(const LaneShape& shape) {
  return std::make_unique<tcp::TcpTransport>(shape);
}

}  // namespace convoke
