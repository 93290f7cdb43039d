#include "membership/liveness.hpp"

#include <algorithm>

namespace convoke::membership {
namespace {

// A link that closes and is not back by then is news, even while the redial goes unanswered.
constexpr Duration kReconnectTime = 30ms;

// A member's neighbours all notice its silence at about the same time. One report is enough.
constexpr Duration kSameSilence = 200ms;

}  // namespace

Liveness::Liveness(Context& context, Graph& graph, Mesh& mesh, Duration peer_timeout,
                   std::function<void()> on_beat)
    : context_(context),
      graph_(graph),
      mesh_(mesh),
      peer_timeout_(std::clamp<Duration>(peer_timeout, 1ms, kLongestSpan)),
      on_beat_(std::move(on_beat)),
      members_(context.size()),
      beat_alarm_(context.timers, [this] { beat(); }),
      silence_alarm_(context.timers, [this] { watch_for_silence(); }),
      presumption_alarm_(context.timers, [this] { post_due_presumptions(); }) {
  if (context.size() > 1) beat_alarm_.ring_within(heartbeat_interval());
}

void Liveness::on_connected(MemberId member) { presumptions_.erase(member); }

void Liveness::on_link_closed(MemberId member) {
  presume(member, Presence::disconnected, kReconnectTime);
}

void Liveness::on_dial_failed(MemberId member, const Purpose& purpose, const DialFailure& failure) {
  if (graph_.linked(member)) return;  // the link will tell, after all that it still holds
  // A dial to a member that was no neighbour can overtake its goodbye, and all that came before it.
  const Duration goodbye_time = mesh_.longest_flood();
  if (failure.member_gone) {
    presume(member, Presence::died, graph_.was_linked(member) ? Duration{} : goodbye_time);
  } else if (purpose.control && graph_.is_next_in_line(member)) {
    presume(member, Presence::disconnected, goodbye_time);
  }
}

void Liveness::on_heartbeat(const Heartbeat& heartbeat) {
  const Duration timeout = std::max<Duration>(heartbeat.peer_timeout, 1ms);
  if (timeout >= peer_timeout_) return;
  // The neighbours have been beating at the slower pace, so their silence so far does not count.
  for (const MemberId neighbour : graph_.neighbours()) graph_.on_heard(neighbour);
  peer_timeout_ = timeout;
  beat_alarm_.ring_within({});
}

void Liveness::on_fate(MemberId member, const Fate& fate) {
  if (member == context_.self) {
    if (fate.presence == Presence::disconnected) post(member, {Presence::present});
    return;
  }
  members_[member].fate = fate;
  members_[member].learned = context_.now();
  if (fate.presence >= Presence::died) graph_.retire(member);
}

void Liveness::on_silence(MemberId member) {
  members_[member].silence_reported = context_.now();
  if (!graph_.linked(member)) members_[member].cut_off = true;
}

void Liveness::say_goodbye(std::vector<Farewell> farewells) {
  post(context_.self, {Presence::left, std::move(farewells)});
  mesh_.flush();
}

std::vector<Sighting> Liveness::sightings(const MemberSet& wanted) const {
  std::vector<Sighting> found;
  for (const MemberId member : graph_.neighbours()) {
    if (!wanted.contains(member)) continue;
    found.push_back({member, graph_.quiet_for(member), context_.network.host_responds(member)});
  }
  return found;
}

Duration Liveness::heartbeat_interval() const {
  return std::clamp<Duration>(peer_timeout_ / 8, 10ms, 1s);
}

void Liveness::beat() {
  mesh_.send_heartbeat({peer_timeout_});
  const Duration unusual_quiet = 3 * heartbeat_interval();
  graph_.bypass_links_quiet_for(unusual_quiet);
  for (const MemberId member : graph_.neighbours()) {
    members_[member].cut_off =
        graph_.quiet_for(member) >= unusual_quiet && !context_.network.host_responds(member);
  }
  watch_for_silence();
  on_beat_();
  beat_alarm_.ring_within(heartbeat_interval());
}

// A silence that lasts is reported again, for the sake of groups that were opened meanwhile.
void Liveness::watch_for_silence() {
  const Time now = context_.now();
  for (const MemberId member : graph_.neighbours()) {
    Time& not_before = next_silence_report_[member];
    const Time due = std::max(now + (peer_timeout_ - graph_.quiet_for(member)), not_before);
    if (due > now) {
      silence_alarm_.ring_by(due);
      continue;
    }
    not_before = now + std::max<Duration>(peer_timeout_, 1s);
    if (members_[member].silence_reported + kSameSilence > now) continue;
    mesh_.post(member, {mesh_.next_round(Topic::of<Silence>(member))}, Silence{});
  }
}

void Liveness::presume(MemberId member, Presence presence, Duration delay) {
  const Presumption presumption{presence, context_.now() + delay};
  Presumption& held = presumptions_.try_emplace(member, presumption).first->second;
  if (presence > held.presence) held = presumption;
  presumption_alarm_.ring_by(held.due);
}

void Liveness::post_due_presumptions() {
  for (auto entry = presumptions_.begin(); entry != presumptions_.end();) {
    const auto [member, presumption] = *entry;
    if (presumption.due > context_.now()) {
      presumption_alarm_.ring_by(presumption.due);
      ++entry;
      continue;
    }
    if (presumption.presence > fate(member).presence) post(member, {presumption.presence});
    entry = presumptions_.erase(entry);
  }
}

// Rumours and denials take turns. A death beats them all, and a goodbye beats a death.
void Liveness::post(MemberId member, Fate fate) {
  const bool final = fate.presence >= Presence::died;
  const Version version{final ? UINT32_MAX : mesh_.next_round(Topic::of<Fate>(member)),
                        static_cast<uint32_t>(fate.presence)};
  mesh_.post(member, version, std::move(fate));
}

}  // namespace convoke::membership
