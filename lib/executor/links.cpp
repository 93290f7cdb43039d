#include "executor/links.hpp"

namespace convoke {
namespace {

// How long a failed rank waits for a peer that is writing into its buffer. The write takes
// microseconds, but the peer may first have to wait for a CPU.
constexpr Duration kLongestOverwrite = std::chrono::milliseconds(30);

}  // namespace

void Links::attach(int peer, std::unique_ptr<Channel> channel) {
  Link& link = links_[peer];
  link.channel = std::move(channel);
  link.local_peer = dynamic_cast<LocalPeer*>(link.channel.get());
  link.receiver.attach(link.channel.get(), buffers_);
  link.requested = true;
  if (link.local_peer == nullptr) has_remote_peers_ = true;
  attached_.push_back(peer);
}

void Links::detach_all() {
  for (const int peer : attached_) {
    links_[peer].channel.reset();
    links_[peer].local_peer = nullptr;
  }
  attached_.clear();
  buffers_.clear();
}

void Links::quiesce() {
  for (const int peer : attached_) links_[peer].channel->quiesce();
  // Wait only after every channel has been quiesced. That ends this rank's own writes into its
  // peers' buffers, which those peers may be waiting for in the same way.
  const Time limit = from_now(kLongestOverwrite);
  for (const int peer : attached_) {
    if (LocalPeer* local = local_peer(peer)) local->await_overwrite(limit);
    links_[peer].receiver.clear();
  }
  for (const int peer : backlog_) links_[peer].unsent.clear();
  backlog_.clear();
}

void Links::post(int peer, Header header, std::byte* destination) {
  Link& link = links_[peer];
  link.receiver.post(header, destination);
  if (!std::exchange(link.is_in_posted, true)) posted_.push_back(peer);
}

void Links::enqueue(int peer, const Message& message) {
  Fifo<Message>& unsent = links_[peer].unsent;
  if (unsent.empty()) backlog_.push_back(peer);
  unsent.push(message);
}

bool Links::flush_backlog() {
  bool moved = false;
  size_t kept = 0;
  for (const int peer : backlog_) {
    Link& link = links_[peer];
    const size_t sent = link.channel ? link.channel->send(link.unsent.items()) : 0;
    link.unsent.pop(sent);
    if (sent > 0) moved = true;
    if (!link.unsent.empty()) backlog_[kept++] = peer;
  }
  backlog_.resize(kept);
  return moved;
}

}  // namespace convoke
