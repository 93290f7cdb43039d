#include "transports/tcp/flow.hpp"

#include <algorithm>

namespace convoke::tcp {
namespace {

// Some counters start again when the socket moves to a new connection.
template <class T>
T growth(T before, T now) {
  return now - std::min(before, now);
}

uint64_t transmitted(const os::TcpFlow& flow) {
  return flow.delivered + growth(flow.unsent, flow.backlog);
}

}  // namespace

Flow::Flow(std::unique_ptr<Socket> socket, size_t rail, bool is_further)
    : socket_(std::move(socket)),
      rail_(rail),
      is_further_(is_further),
      padding_to_write_(kPaddingBytes),
      padding_to_read_(kPaddingBytes),
      opened_(false),
      status_(socket_->status()) {}

void Flow::refresh(RailReport& report) {
  skip_padding();
  if (!is_closing()) write_padding();
  if (is_closing() && !batch_ && !std::exchange(shut_down_, true)) {
    is_closing_in_order_ = !socket_->status().is_over;
    socket_->shut_down();
  }

  const os::TcpFlow before = std::exchange(status_, socket_->status());
  given_since_refresh_ = 0;
  const uint64_t delivered = growth(before.delivered, status_.delivered);
  const Duration network_busy = growth(before.network_busy, status_.network_busy);
  report.transmitted += growth(transmitted(before), transmitted(status_));
  report.flows += is_closing() ? 0 : 1;
  report.round_trip = std::min(report.round_trip, status_.round_trip);

  if (!opened_) {
    padding_time_ += network_busy;
    opened_ = padding_to_write_ == 0 && status_.backlog == 0;
    if (opened_) report.padding_time = padding_time_;
    report.is_padding |= !opened_ && !is_closing();
  } else if (carries_bulk_ && !status_.is_detoured) {
    // A rail's connections are busy at the same times, so the longest busy time is the rail's.
    report.delivered += delivered;
    report.busy = std::max(report.busy, growth(before.busy, status_.busy));
    report.network_busy = std::max(report.network_busy, network_busy);
    report.saturated |= before.unsent > 0;
  }
  if (is_ready()) {
    ++report.ready_flows;
    report.is_responsive |= status_.is_responsive;
    report.backlog += status_.backlog;
  }
}

void Flow::write_padding() {
  if (padding_to_write_ == 0) return;
  static constexpr std::array<std::byte, 4096> kZeros = {};
  std::array<iovec, kPaddingBytes / kZeros.size()> parts;
  size_t count = 0;
  for (size_t left = padding_to_write_; left > 0; left -= parts[count++].iov_len) {
    parts[count] = {const_cast<std::byte*>(kZeros.data()), std::min(left, kZeros.size())};
  }
  padding_to_write_ -= socket_->write({parts.data(), count});
}

void Flow::skip_padding() {
  if (padding_to_read_ == 0) return;
  padding_to_read_ -= socket_->discard(padding_to_read_);
  if (padding_to_read_ == 0) socket_->acknowledge();
}

// The peer sends frames only after this host has acknowledged all of its padding. So none can have
// been sent while padding is missing, unless a failover kept the last read from reaching it.
bool Flow::may_bring_frames() const {
  return (padding_to_read_ == 0 || socket_->was_read_interrupted()) && !socket_->is_drained();
}

void Flow::limit_unsent(size_t bytes) {
  if (std::exchange(unsent_limit_, bytes) != bytes) socket_->limit_unsent(bytes);
}

void Flow::give(const Batch& batch) {
  batch_ = batch;
  given_since_refresh_ += batch.size;
  carries_bulk_ = status_.unsent + given_since_refresh_ >= kSmallestBulk &&
                  (batch.size >= kSmallestBulk || status_.unsent > 0);
}

void Flow::write(const Outbox& outbox, std::span<const Message> queue) {
  outbox.write(queue, *batch_, *socket_);
  if (batch_->chunks == 0) batch_.reset();
}

bool Flow::read_frame() {
  skip_padding();
  if (padding_to_read_ > 0) return false;
  frame_read_ += socket_->read(std::as_writable_bytes(std::span(&frame_, 1)).subspan(frame_read_));
  return frame_read_ == sizeof frame_;
}

bool Flow::read_payload(std::byte* message) {
  payload_read_ +=
      socket_->read({message + frame_.offset + payload_read_, frame_.length - payload_read_});
  return payload_read_ == frame_.length;
}

// Once both ends have shut down, the peer may go before its last acknowledgement gets through.
bool Flow::holds_payload() const {
  return opened_ && (batch_ || (status_.backlog > 0 && !(is_closing_in_order_ && status_.is_over)));
}

bool Flow::is_finished() const {
  return shut_down_ && socket_->is_drained() && frame_read_ == 0 && !holds_payload() &&
         !has_lost_arriving_payload();
}

bool Flow::has_lost_sent_payload() const { return status_.is_over && holds_payload(); }

bool Flow::has_lost_arriving_payload() const {
  if (frame_read_ == 0) return padding_to_read_ == 0 && socket_->is_cut_short();
  return socket_->is_drained() && (frame() == nullptr || payload_read_ < frame_.length);
}

}  // namespace convoke::tcp
