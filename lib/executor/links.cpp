#include "executor/links.hpp"

namespace convoke {
namespace {

// A tile takes microseconds. This allows for a peer that must first wait for its turn on a CPU.
constexpr Duration kLongestClaim = std::chrono::milliseconds(30);

}  // namespace

void Links::attach(int peer, std::unique_ptr<Channel> channel) {
  Link& link = links_[peer];
  link.channel = std::move(channel);
  link.requested = true;
  attached_.push_back(peer);
}

void Links::detach_all() {
  for (const int peer : attached_) links_[peer].channel.reset();
  attached_.clear();
}

void Links::quiesce() {
  for (const int peer : attached_) links_[peer].channel->quiesce();
  // Only now has this rank ended its own claims, which its peers may be waiting for.
  const Time limit = from_now(kLongestClaim);
  for (const int peer : attached_) links_[peer].channel->outlast_claim(limit);
  for (const int peer : backlog_) {
    links_[peer].queue.clear();
    links_[peer].first_unsent = 0;
  }
  backlog_.clear();
}

void Links::enqueue(int peer, const Message& message) {
  std::vector<Message>& queue = links_[peer].queue;
  if (queue.empty()) backlog_.push_back(peer);
  queue.push_back(message);
}

bool Links::flush_backlog() {
  bool moved = false;
  size_t kept = 0;
  for (const int peer : backlog_) {
    Link& link = links_[peer];
    if (link.channel && flush(link)) moved = true;
    if (!link.queue.empty()) backlog_[kept++] = peer;
  }
  backlog_.resize(kept);
  return moved;
}

bool Links::flush(Link& link) {
  const size_t sent = link.channel->send(link.unsent());
  link.first_unsent += sent;
  // Waiting for half keeps the cost of erasing constant per message.
  if (2 * link.first_unsent >= link.queue.size()) {
    link.queue.erase(link.queue.begin(), link.queue.begin() + link.first_unsent);
    link.first_unsent = 0;
  }
  return sent > 0;
}

bool Links::backlog_overlaps(const std::byte* data, size_t size) const {
  const std::less<> before;
  for (const int peer : backlog_) {
    for (const Message& message : links_[peer].unsent()) {
      if (message.header.size > 0 && size > 0 && before(message.data, data + size) &&
          before(data, message.data + message.header.size)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace convoke
