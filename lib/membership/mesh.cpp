#include "membership/mesh.hpp"

#include <algorithm>
#include <bit>

namespace convoke::membership {
namespace {

constexpr size_t kGroupTopicsKept = 4096;

// How long a record may wait at each hop, unless a more urgent one takes it along.
constexpr Duration kAtOnce{};
constexpr Duration kSoon = 10ms;
constexpr Duration kAtLeisure = 250ms;

}  // namespace

Mesh::Mesh(Context& context, Graph& graph, Listener& listener)
    : context_(context),
      graph_(graph),
      listener_(listener),
      flush_alarm_(context.timers, [this] { flush_due_by(context_.now()); }) {}

void Mesh::receive(MemberId neighbour, const Record& record) {
  if (const auto* heartbeat = std::get_if<Heartbeat>(&record)) listener_.on_heartbeat(*heartbeat);
  if (const auto* bulletin = std::get_if<Bulletin>(&record)) spread(*bulletin, neighbour);
  if (const auto* letter = std::get_if<Letter>(&record)) forward(*letter, neighbour);
  if (const auto* reply = std::get_if<Reply>(&record)) forward(*reply);
}

void Mesh::on_connected(MemberId neighbour) {
  outboxes_.erase(neighbour);
  for (const Posting& posting : board_) enqueue(neighbour, encode(posting.bulletin), kAtOnce);
}

void Mesh::post(uint64_t subject, Version version, News news) {
  spread({subject, version, context_.self, std::move(news)}, kNobody);
}

void Mesh::reply(Topic topic, Note note) {
  forward(Reply{.sender = context_.self, .topic = topic, .note = std::move(note)});
}

void Mesh::send(std::vector<MemberId> recipients, GroupId group, Note note, uint32_t detour) {
  forward({context_.self, std::move(recipients), detour, 0, group, std::move(note)}, kNobody);
}

void Mesh::send_heartbeat(const Heartbeat& heartbeat) {
  const std::string record = encode(heartbeat);
  for (const MemberId neighbour : graph_.neighbours()) enqueue(neighbour, record, kAtOnce);
}

Duration Mesh::longest_flood() const {
  const auto most_hops = static_cast<int>(std::bit_width(context_.members.size() - 1));
  return (most_hops + 1) * kAtLeisure;
}

void Mesh::flush() { flush_due_by(kNever); }

const Bulletin* Mesh::latest(Topic topic) const {
  const auto found = topics_.find(topic);
  return found == topics_.end() ? nullptr : &found->second->bulletin;
}

uint32_t Mesh::next_round(Topic topic) const {
  const Bulletin* bulletin = latest(topic);
  return bulletin == nullptr ? 1 : bulletin->version.round + 1;
}

void Mesh::spread(const Bulletin& bulletin, MemberId came_from) {
  if (!pin(bulletin, came_from)) return;
  const std::string record = encode(bulletin);
  const Duration delay = delay_for(bulletin);
  for (const MemberId neighbour : graph_.neighbours()) {
    if (neighbour != came_from) enqueue(neighbour, record, delay);
  }
  context_.defer([this, bulletin] { listener_.on_bulletin(bulletin); });
}

bool Mesh::pin(const Bulletin& bulletin, MemberId came_from) {
  const auto [entry, is_new] = topics_.try_emplace(bulletin.topic());
  if (!is_new) {
    if (bulletin.version <= entry->second->bulletin.version) return false;
    board_.erase(entry->second);
  }
  entry->second = board_.insert(board_.end(), {bulletin, came_from});

  if (board_.size() > kGroupTopicsKept + 2 * context_.members.size()) {
    const auto oldest = std::find_if(board_.begin(), board_.end(), [](const Posting& posting) {
      return !posting.bulletin.about_member();
    });
    topics_.erase(oldest->bulletin.topic());
    board_.erase(oldest);
  }
  return true;
}

// When a job ends, every member leaves or exits, and a prompt flood for each would be a storm. So
// goodbyes dawdle, and deaths slow down as they mount up. Whoever needs such news sooner starts an
// inquiry or a ballot, which sweeps it along.
Duration Mesh::delay_for(const Bulletin& bulletin) {
  if (const auto* inquiry = std::get_if<Inquiry>(&bulletin.news)) {
    return inquiry->urgent ? kAtOnce : kSoon;
  }
  if (std::holds_alternative<Finding>(bulletin.news)) return kSoon;
  const auto* fate = std::get_if<Fate>(&bulletin.news);
  if (fate == nullptr || fate->presence == Presence::present) return kAtOnce;
  if (fate->presence == Presence::left) return kAtLeisure;
  recent_deaths_ = context_.now() - last_death_ < 1s ? recent_deaths_ + 1 : 0;
  last_death_ = context_.now();
  return std::min<Duration>(recent_deaths_ * 1ms, kAtLeisure);
}

void Mesh::forward(Reply reply) {
  const auto found = topics_.find(reply.topic);
  if (found == topics_.end() || reply.hops++ > context_.members.size()) return;
  const MemberId next = found->second->came_from;
  if (next == kNobody) return deliver(reply.sender, reply.topic.subject, reply.note);
  enqueue(next, encode(std::move(reply)), kAtOnce);
}

void Mesh::forward(Letter letter, MemberId came_from) {
  if (letter.hops++ > context_.members.size()) return;
  const bool is_request = std::holds_alternative<DialRequest>(letter.note);
  std::map<MemberId, std::vector<MemberId>> recipients_by_hop;
  for (const MemberId recipient : letter.recipients) {
    const Bulletin* fate = latest(Topic::of<Fate>(recipient));
    if (recipient == context_.self) {
      deliver(letter.sender, letter.group, letter.note);
    } else if (fate != nullptr && std::get<Fate>(fate->news).presence >= Presence::died) {
      if (is_request) send({letter.sender}, letter.group, *fate);
    } else {
      recipients_by_hop[graph_.next_hop(recipient, letter.detour, came_from)].push_back(recipient);
    }
  }
  recipients_by_hop.erase(kNobody);
  const Duration delay = std::holds_alternative<Closed>(letter.note) ? kSoon : kAtOnce;
  for (auto& [hop, recipients] : recipients_by_hop) {
    letter.recipients = std::move(recipients);
    enqueue(hop, encode(letter), delay);
  }
}

void Mesh::deliver(MemberId sender, GroupId group, const Note& note) {
  if (const auto* bulletin = std::get_if<Bulletin>(&note)) return spread(*bulletin, kNobody);
  context_.defer([this, sender, group, note] { listener_.on_note(sender, group, note); });
}

void Mesh::enqueue(MemberId neighbour, const std::string& record, Duration delay) {
  if (!graph_.linked(neighbour) || record.size() > kLargestControlFrame) return;
  Outbox& outbox = outboxes_[neighbour];
  if (outbox.frame.size() + record.size() > kLargestControlFrame) {
    context_.network.send(neighbour, std::exchange(outbox.frame, {}));
  }
  outbox.frame += record;
  outbox.due = std::min(outbox.due, context_.now() + delay);
  flush_alarm_.ring_by(outbox.due);
}

void Mesh::flush_due_by(Time time) {
  flush_alarm_.cancel();
  for (auto entry = outboxes_.begin(); entry != outboxes_.end();) {
    auto& [neighbour, outbox] = *entry;
    if (outbox.due > time) {
      flush_alarm_.ring_by(outbox.due);
      ++entry;
      continue;
    }
    if (graph_.linked(neighbour)) context_.network.send(neighbour, std::move(outbox.frame));
    entry = outboxes_.erase(entry);
  }
}

}  // namespace convoke::membership
