// One TCP connection of a multipath stream (stream.hpp). All but a pair's first begin with padding,
// which frame.hpp explains.
#pragma once

#include <memory>
#include <optional>

#include "transports/tcp/outbox.hpp"
#include "transports/tcp/rail_report.hpp"

namespace convoke::tcp {

class Flow {
 public:
  // The pair's first connection, which has no padding.
  explicit Flow(std::unique_ptr<Socket> socket) : socket_(std::move(socket)) {}

  Flow(std::unique_ptr<Socket> socket, size_t rail, bool is_further);

  Socket& socket() const { return *socket_; }
  size_t rail() const { return rail_; }
  bool is_further() const { return is_further_; }  // rather than the rail's first

  // Advances the padding and the close, and adds what has happened since the last call to `report`.
  void refresh(RailReport& report);

  // Sending. A connection is ready once its padding has crossed in both directions. That shows that
  // the peer's stream has adopted it, and that no more padding is to come.
  bool is_ready() const { return opened_ && padding_to_read_ == 0 && !is_closing(); }
  bool is_responsive() const { return status_.is_responsive; }
  bool has_room() const { return !batch_ && socket_->has_room(); }
  uint64_t unsent() const { return status_.unsent + given_since_refresh_; }
  void limit_unsent(size_t bytes);
  void give(const Batch& batch);
  void write(const Outbox& outbox, std::span<const Message> queue);
  const std::optional<Batch>& batch() const { return batch_; }

  // Receiving.
  void skip_padding();
  bool may_bring_frames() const;
  const Frame* frame() const { return frame_read_ == sizeof frame_ ? &frame_ : nullptr; }
  bool read_frame();
  bool read_payload(std::byte* message);
  void drop_frame() { frame_read_ = payload_read_ = 0; }

  // Closing. Each end finishes its batch and shuts down, and reads on until the other has.
  void close() { closing_ = true; }
  bool is_closing() const { return closing_ || socket_->has_hung_up(); }
  bool is_finished() const;

  // Losses, as of the last `refresh`.
  bool has_lost_sent_payload() const;
  bool has_lost_arriving_payload() const;

 private:
  void write_padding();
  bool holds_payload() const;

  std::unique_ptr<Socket> socket_;
  size_t rail_ = 0;
  bool is_further_ = false;

  size_t padding_to_write_ = 0;
  size_t padding_to_read_ = 0;
  bool opened_ = true;          // the peer's kernel has acknowledged all of this end's padding
  Duration padding_time_ = {};  // so far
  bool closing_ = false;
  bool shut_down_ = false;
  bool is_closing_in_order_ = false;  // the connection was open when this end shut it down

  os::TcpFlow status_;
  uint64_t given_since_refresh_ = 0;
  bool carries_bulk_ = false;
  size_t unsent_limit_ = 0;
  std::optional<Batch> batch_;

  Frame frame_;
  size_t frame_read_ = 0;
  size_t payload_read_ = 0;
};

}  // namespace convoke::tcp
