#include "transports/tcp/stream.hpp"

#include <algorithm>

namespace convoke::tcp {
namespace {

using namespace std::chrono_literals;

// A refresh costs two system calls for each connection.
constexpr Duration kRefreshIntervalPerFlow = 500us;

constexpr size_t kLargestBatchOnOnlyFlow = size_t{512} * 1024;

}  // namespace

Stream::Stream(Network& network, Arrival first, const StreamOptions& options)
    : network_(network),
      options_(options),
      paths_(network, std::move(first)),
      inbox_(options.peer, options.largest_message) {}

size_t Stream::send(std::span<const Message> queue) {
  maintain();
  for (Flow& flow : paths_.flows()) {
    if (flow.batch()) flow.write(outbox_, queue);
  }
  connections() == 1 ? send_on_only_flow(queue) : send_on_several(queue);

  uint32_t unfinished = outbox_.next();
  for (const Flow& flow : paths_.flows()) {
    if (flow.batch() && comes_before(flow.batch()->message, unfinished)) {
      unfinished = flow.batch()->message;
    }
  }
  const size_t finished = outbox_.finish_before(unfinished);
  broken_ |= finished < queue.size() && paths_.flows()[0].is_closing();
  return finished;
}

// With one connection there is nothing to choose. So the data goes first, and the refresh comes
// afterwards, and seldom if the messages are small.
void Stream::send_on_only_flow(std::span<const Message> queue) {
  Flow& flow = paths_.flows()[0];
  while (!flow.batch() && outbox_.has_waiting(queue)) {
    flow.give(cut(queue, kLargestBatchOnOnlyFlow));
    flow.write(outbox_, queue);
  }
  if (options_.may_branch && (flow.batch() || bytes_since_refresh_ >= kSmallestBulk)) {
    refresh(network_.now());
  }
}

void Stream::send_on_several(std::span<const Message> queue) {
  const Time now = network_.now();
  while (outbox_.has_waiting(queue)) {
    const auto [flow, most] = paths_.choose(outbox_.waiting_bytes(queue), now);
    if (flow == nullptr) return;
    paths_.give(*flow, cut(queue, most), now);
    flow->write(outbox_, queue);
  }
}

Batch Stream::cut(std::span<const Message> queue, size_t most) {
  Batch batch = outbox_.cut(queue, most);
  batch.request = paths_.take_request();
  bytes_since_refresh_ += batch.size;
  return batch;
}

size_t Stream::receive(std::span<const Receive> queue) {
  maintain();
  const std::span<Flow> flows = paths_.flows();
  const size_t first = last_source_;
  for (size_t i = 0; i < flows.size(); ++i) place_chunks(flows[(first + i) % flows.size()], queue);
  return inbox_.finish();
}

void Stream::place_chunks(Flow& flow, std::span<const Receive> queue) {
  while (inbox_.complete() < queue.size()) {
    const Frame* chunk = next_chunk(flow);
    const Receive* receive = chunk != nullptr ? inbox_.receive_for(*chunk, queue) : nullptr;
    if (receive == nullptr || !flow.read_payload(receive->data)) return;
    // The sender measures the rail by the acknowledgement, so a delayed one would make it look
    // slow.
    if (connections() > 1 && chunk->length >= kSmallestBulk) flow.socket().acknowledge();
    inbox_.note_placed(*chunk);
    flow.drop_frame();
    last_source_ = &flow - paths_.flows().data();
  }
}

const Header* Stream::peek() {
  maintain();
  if (const Header* header = inbox_.next_header()) return header;
  const std::span<Flow> flows = paths_.flows();
  for (size_t i = 0; i < flows.size(); ++i) {
    const Frame* chunk = next_chunk(flows[(last_source_ + i) % flows.size()]);
    if (chunk == nullptr || chunk->number != inbox_.next()) continue;
    peeked_ = chunk->header;
    return &peeked_;
  }
  return nullptr;
}

// The frame of the chunk that is first on the connection, once it has come.
const Frame* Stream::next_chunk(Flow& flow) {
  while (flow.frame() != nullptr || flow.read_frame()) {
    const Frame* frame = flow.frame();
    if (frame->kind != Frame::Kind::request) {
      inbox_.check(*frame);
      return frame;
    }
    if (options_.may_branch) paths_.on_request(*frame);
    flow.drop_frame();
  }
  return nullptr;
}

// A peer that has gone may close one connection while its last chunks are still on another.
bool Stream::closed() {
  const auto may_bring_next = [this](const Flow& flow) { return may_bring_next_message(flow); };
  if (broken_) return true;
  if (std::ranges::any_of(paths_.flows(), may_bring_next)) return false;
  // A connection may have been ruled out for lack of padding that has come since its last read.
  for (Flow& flow : paths_.flows()) flow.skip_padding();
  return std::ranges::none_of(paths_.flows(), may_bring_next);
}

bool Stream::may_bring_next_message(const Flow& flow) const {
  if (flow.frame() == nullptr) return flow.may_bring_frames();
  return flow.frame()->number == inbox_.next() && !flow.has_lost_arriving_payload();
}

void Stream::maintain() {
  if (!options_.may_branch) return;
  if (paths_.needs_refresh()) next_refresh_ = {};
  if (connections() > 1 || paths_.needs_refresh()) refresh(network_.now());
}

void Stream::refresh(Time now) {
  if (now < next_refresh_) return;
  paths_.refresh(now);
  if (connections() > 1) look_for_losses();
  bytes_since_refresh_ = 0;
  next_refresh_ = now + kRefreshIntervalPerFlow * std::max<int>(static_cast<int>(connections()), 2);
}

// A loss does not count once the peer has gone, since what it sent on other connections is wanted.
void Stream::look_for_losses() {
  if (paths_.flows()[0].is_closing()) return;
  for (const Flow& flow : paths_.flows()) {
    broken_ |= flow.has_lost_sent_payload() || flow.has_lost_arriving_payload();
  }
}

}  // namespace convoke::tcp
