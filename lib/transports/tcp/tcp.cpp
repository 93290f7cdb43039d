// TCP. On the wire, a message is its Header and then its payload, unless it is striped.
#include "transports/tcp/tcp.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "transports/tcp/stripes.hpp"

namespace convoke {
namespace tcp {
namespace {

static_assert(sizeof(Header) == 16);

class TcpChannel final : public Channel {
 public:
  TcpChannel(int rank, int peer, Connection connection, size_t largest_message)
      : peer_(peer),
        stream_(std::make_shared<os::Descriptor>(std::move(connection.socket))),
        rails_(std::move(connection.rails)),
        largest_message_(largest_message) {
    if (connection.guard_route) connection.guard_route(rank, stream_.socket());
  }

  size_t send(std::span<const Message> queue) override {
    if (!rails_) return send_whole(queue);
    auto unsent = queue.begin();
    while (unsent != queue.end()) {
      if (is_large(*unsent)) {
        if (!stripes().send(*unsent)) break;
        ++unsent;
      } else {
        const auto large = std::find_if(unsent, queue.end(), is_large);
        unsent += send_whole({unsent, large});
        if (stripes_) stripes_->note_small_messages();
        if (unsent != large) break;
      }
    }
    return unsent - queue.begin();
  }

  const Header* peek() override {
    if (expecting_ == Part::header && stream_.read_whole(header_)) accept_header();
    if (expecting_ == Part::split && stripes().read_split(header_.size)) expecting_ = Part::pieces;
    return expecting_ >= Part::payload ? &header_ : nullptr;
  }

  size_t receive(std::span<const Receive> queue) override {
    size_t complete = 0;
    for (; complete < queue.size() && peek() != nullptr; ++complete) {
      check_header(header_, queue[complete].header);
      if (!place(queue[complete].data)) break;
      expecting_ = Part::header;
    }
    return complete;
  }

  bool closed(Check /*check*/) override { return stripes_ ? stripes_->closed() : stream_.closed(); }
  bool wind_down() override { return stripes_ ? stripes_->wind_down() : stream_.wind_down(); }

  pollfd arm(Interest interest) override {
    if (const auto handle = stripes_ ? stripes_->arm() : std::nullopt) return *handle;
    const int events = (interest.reading ? POLLIN : 0) | (interest.writing ? POLLOUT : 0);
    return {stream_.fd(), static_cast<short>(events), 0};
  }

  void disarm(short /*ready_events*/) override {}

 private:
  enum class Part : uint8_t { header, split, payload, pieces };

  static constexpr size_t kMessagesPerWrite = 64;

  static bool is_large(const Message& message) { return message.header.size >= kSmallestStriped; }
  static size_t wire_size(const Message& message) { return sizeof(Header) + message.header.size; }

  Stripes& stripes() {
    if (!stripes_) stripes_ = std::make_unique<Stripes>(stream_, rails_, peer_);
    return *stripes_;
  }

  // One system call for all the headers and payloads that are still to go.
  size_t send_whole(std::span<const Message> queue) {
    queue = queue.first(std::min(queue.size(), kMessagesPerWrite));
    Gather<2 * kMessagesPerWrite> gather(written_);
    for (const Message& message : queue) {
      gather.add(&message.header, sizeof(Header));
      gather.add(message.data, message.header.size);
    }
    written_ += stream_.write(gather.parts());
    size_t sent = 0;
    for (; sent < queue.size() && written_ >= wire_size(queue[sent]); ++sent) {
      written_ -= wire_size(queue[sent]);
    }
    return sent;
  }

  void accept_header() {
    const bool striped = (header_.size & kStriped) != 0;
    header_.size &= ~kStriped;
    if (header_.size > largest_message_) {
      fail(CONVOKE_ERROR_SYSTEM, "a peer sent a message of {} bytes, but the limit is {}",
           header_.size, largest_message_);
    }
    expecting_ = striped ? Part::split : Part::payload;
    placed_ = 0;
  }

  bool place(std::byte* destination) {
    if (expecting_ == Part::pieces) return stripes_->place(destination);
    placed_ += stream_.read({destination + placed_, header_.size - placed_});
    return placed_ == header_.size;
  }

  int peer_;
  Stream stream_;
  std::shared_ptr<RailSource> rails_;
  std::unique_ptr<Stripes> stripes_;  // from the first large message
  size_t largest_message_;

  size_t written_ = 0;  // of the first message in the queue, with its header

  Part expecting_ = Part::header;
  Header header_;
  size_t placed_ = 0;
};

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(const LaneShape& shape)
      : rank_(shape.rank), largest_message_(shape.largest_message) {}

  std::unique_ptr<Channel> open(int peer, Connection connection) override {
    return std::make_unique<TcpChannel>(rank_, peer, std::move(connection), largest_message_);
  }

 private:
  int rank_;
  size_t largest_message_;
};

}  // namespace
}  // namespace tcp

std::unique_ptr<Transport> make_tcp_transport(const LaneShape& shape) {
  return std::make_unique<tcp::TcpTransport>(shape);
}

}  // namespace convoke
