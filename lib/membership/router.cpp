#include "membership/router.hpp"

#include <algorithm>
#include <bit>

namespace convoke::membership {
namespace {

constexpr size_t kGroupTopicsKept = 4096;

// How long a record may wait at each hop. A more urgent record sends the waiting ones with it.
constexpr Duration kAtOnce{};
constexpr Duration kSoon = 10ms;
constexpr Duration kEventually = 250ms;

}  // namespace

void Router::receive(MemberId neighbour, const Record& record) {
  if (const auto* heartbeat = std::get_if<Heartbeat>(&record)) listener_.on_heartbeat(*heartbeat);
  if (const auto* flooded = std::get_if<Announcement>(&record)) flood(*flooded, neighbour);
  if (const auto* routed = std::get_if<RoutedMessage>(&record)) forward(*routed, neighbour);
  if (const auto* reply = std::get_if<Reply>(&record)) forward(*reply);
}

void Router::on_connected(MemberId neighbour) {
  queues_.erase(neighbour);
  for (const Entry& entry : history_) enqueue(neighbour, encode(entry.announcement), kAtOnce);
}

void Router::announce(uint64_t subject, Version version, Content content) {
  flood({subject, version, context_.self, std::move(content)}, kNobody);
}

void Router::reply(Topic topic, Message message) {
  const Announcement* asked = latest(topic);
  if (asked != nullptr) forward({context_.self, topic, asked->version, 0, std::move(message)});
}

void Router::send(std::vector<MemberId> recipients, GroupId group, Message message,
                  uint32_t detour) {
  forward({context_.self, std::move(recipients), detour, 0, group, std::move(message)}, kNobody);
}

void Router::send_heartbeat(const Heartbeat& heartbeat) {
  const std::string record = encode(heartbeat);
  for (const MemberId neighbour : graph_.neighbours()) enqueue(neighbour, record, kAtOnce);
}

Duration Router::longest_flood() const {
  const auto most_hops = static_cast<int>(std::bit_width(context_.members.size() - 1));
  return (most_hops + 1) * kEventually;
}

const Announcement* Router::latest(Topic topic) const {
  const auto found = topics_.find(topic);
  return found == topics_.end() ? nullptr : &found->second->announcement;
}

uint32_t Router::next_round(Topic topic) const {
  const Announcement* announcement = latest(topic);
  return announcement == nullptr ? 1 : announcement->version.round + 1;
}

void Router::flood(const Announcement& announcement, MemberId came_from) {
  if (!store(announcement, came_from)) return;
  const std::string record = encode(announcement);
  const Duration delay = delay_for(announcement);
  for (const MemberId neighbour : graph_.neighbours()) {
    if (neighbour != came_from) enqueue(neighbour, record, delay);
  }
  context_.defer([this, announcement] { listener_.on_announcement(announcement); });
}

bool Router::store(const Announcement& announcement, MemberId came_from) {
  const auto [entry, is_new] = topics_.try_emplace(announcement.topic());
  if (!is_new) {
    if (announcement.version <= entry->second->announcement.version) return false;
    history_.erase(entry->second);
  }
  entry->second = history_.insert(history_.end(), {announcement, came_from});

  if (history_.size() > kGroupTopicsKept + 2 * context_.members.size()) {
    const auto oldest = std::find_if(history_.begin(), history_.end(), [](const Entry& entry) {
      return !entry.announcement.about_member();
    });
    topics_.erase(oldest->announcement.topic());
    history_.erase(oldest);
  }
  return true;
}

// When a job ends, every member leaves or exits, and flooding each of those at once would be a
// storm. So goodbyes travel slowly, and so do deaths when there are many. A member that needs the
// news sooner starts a query or a ballot, which flushes the queues on its way.
Duration Router::delay_for(const Announcement& announcement) {
  if (const auto* query = std::get_if<StatusQuery>(&announcement.content)) {
    return query->urgent ? kAtOnce : kSoon;
  }
  if (std::holds_alternative<QueryResult>(announcement.content)) return kSoon;
  const auto* state = std::get_if<MemberState>(&announcement.content);
  if (state == nullptr || state->presence == Presence::present) return kAtOnce;
  if (state->presence == Presence::left) return kEventually;
  recent_deaths_ = context_.now() - last_death_ < 1s ? recent_deaths_ + 1 : 0;
  last_death_ = context_.now();
  return std::min<Duration>(recent_deaths_ * 1ms, kEventually);
}

// The author hears from every member. In a large job replies wait, so that they come in few frames.
void Router::forward(Reply reply) {
  const auto found = topics_.find(reply.topic);
  if (found == topics_.end() || reply.hops++ > context_.members.size()) return;
  const auto& [asked, next] = *found->second;
  if (!asked.version.same_attempt(reply.version)) return;
  if (next == kNobody) return deliver(reply.sender, reply.topic.subject, reply.message);
  enqueue(next, encode(std::move(reply)), context_.size() / 1024 * 30us);
}

void Router::forward(RoutedMessage routed, MemberId came_from) {
  if (routed.hops++ > context_.members.size()) return;
  const bool is_request = std::holds_alternative<DialRequest>(routed.message);
  std::map<MemberId, std::vector<MemberId>> recipients_by_hop;
  for (const MemberId recipient : routed.recipients) {
    const Announcement* state = latest(Topic::of<MemberState>(recipient));
    if (recipient == context_.self) {
      deliver(routed.sender, routed.group, routed.message);
    } else if (state != nullptr &&
               std::get<MemberState>(state->content).presence >= Presence::refused) {
      if (is_request) send({routed.sender}, routed.group, *state);
    } else {
      recipients_by_hop[graph_.next_hop(recipient, routed.detour, came_from)].push_back(recipient);
    }
  }
  recipients_by_hop.erase(kNobody);
  const Duration delay = std::holds_alternative<Closed>(routed.message) ? kSoon : kAtOnce;
  for (auto& [hop, recipients] : recipients_by_hop) {
    routed.recipients = std::move(recipients);
    enqueue(hop, encode(routed), delay);
  }
}

void Router::deliver(MemberId sender, GroupId group, const Message& message) {
  if (const auto* flooded = std::get_if<Announcement>(&message)) return flood(*flooded, kNobody);
  context_.defer([this, sender, group, message] { listener_.on_message(sender, group, message); });
}

void Router::enqueue(MemberId neighbour, const std::string& record, Duration delay) {
  if (!graph_.linked(neighbour) || record.size() > kLargestControlFrame) return;
  SendQueue& queue = queues_[neighbour];
  if (queue.frame.size() + record.size() > kLargestControlFrame) {
    context_.network.send(neighbour, std::exchange(queue.frame, {}));
  }
  queue.frame += record;
  queue.due = std::min(queue.due, context_.now() + delay);
  flush_timer_.fire_by(queue.due);
}

void Router::flush_due_by(Time time) {
  flush_timer_.cancel();
  for (auto& [neighbour, queue] : queues_) {
    if (queue.due > time) {
      flush_timer_.fire_by(queue.due);
    } else if (graph_.linked(neighbour)) {
      context_.network.send(neighbour, std::move(queue.frame));
    }
  }
  std::erase_if(queues_, [&](const auto& entry) { return entry.second.due <= time; });
}

}  // namespace convoke::membership
