#include "membership/liveness.hpp"

#include <algorithm>

namespace convoke::membership {
namespace {

// A closed link is announced if it is not back within this time, even if the redial is still
// pending.
constexpr Duration kReconnectTime = 30ms;

// A member's neighbours all notice its silence at about the same time. One report is enough.
constexpr Duration kSameSilence = 200ms;

// A dying process may close its port some time before it has ended.
constexpr Duration kFirstConfirmPause = 2ms;
constexpr Duration kLongestConfirmPause = 500ms;

}  // namespace

Liveness::Liveness(Context& context, Graph& graph, Router& router, Heartbeat heartbeat,
                   std::function<void()> after_heartbeat)
    : context_(context),
      graph_(graph),
      router_(router),
      heartbeat_{std::clamp<Duration>(heartbeat.peer_timeout, 1ms, kLongestSpan),
                 heartbeat.longest_interval},
      after_heartbeat_(std::move(after_heartbeat)) {
  if (context.size() > 1) heartbeat_timer_.fire_within(heartbeat_interval());
}

void Liveness::on_link_closed(MemberId member) {
  suspect(member, Presence::disconnected, kReconnectTime);
}

void Liveness::on_dial_failed(MemberId member, const Purpose& purpose, const DialFailure& failure) {
  if (failure.is_own_fault) return;
  if (graph_.linked(member)) return;  // the link will close, after delivering what it holds
  // A member that was not a neighbour may have left in good order, with its goodbye still on the
  // way. So the suspicion waits for as long as that can take.
  const Duration goodbye_time = router_.longest_flood();
  if (failure.member_gone) {
    const bool is_witness = context_.network.has_witnessed_end_of(member);
    suspect(member, is_witness ? Presence::died : Presence::refused,
            graph_.was_linked(member) ? Duration{} : goodbye_time);
  } else if (purpose.control && graph_.is_next_in_line(member)) {
    suspect(member, Presence::disconnected, goodbye_time);
  }
}

void Liveness::on_heartbeat(const Heartbeat& heartbeat) {
  const Duration timeout = std::max<Duration>(heartbeat.peer_timeout, 1ms);
  if (timeout >= peer_timeout() && heartbeat.longest_interval >= heartbeat_.longest_interval)
    return;
  // The neighbours have been using the longer interval, so their silence so far does not count.
  for (const MemberId neighbour : graph_.neighbours()) graph_.on_heard(neighbour);
  heartbeat_ = {std::min(timeout, peer_timeout()),
                std::min(heartbeat.longest_interval, heartbeat_.longest_interval)};
  heartbeat_timer_.fire_within({});
}

void Liveness::on_state(MemberId member, const MemberState& state) {
  if (member == context_.self) {
    if (state.presence == Presence::disconnected) announce(member, {Presence::present});
    return;
  }
  peers_[member].state = state;
  peers_[member].state_since = context_.now();
  if (state.presence == Presence::disconnected) {
    refutation_timer_.fire_within(kTimeToRefute);
  } else {
    context_.network.set_present(member, state.presence == Presence::present);
  }
  // A refused member may be alive, and see this one die if they share a host. It must then have
  // heard all that this one voted on (see consensus.hpp), so it keeps its link until it has ended.
  const bool is_on_host = holds(context_.on_host, member);
  if (state.presence >= (is_on_host ? Presence::died : Presence::refused)) graph_.retire(member);
  if (state.presence != Presence::present && is_on_host) {
    absent_here_.insert(member);
    confirm_pause_ = kFirstConfirmPause;
    confirm_timer_.fire_within(confirm_pause_);
  }
}

// A socket that stops failing over is lost for good, so a suspected member first gets time to
// reply.
void Liveness::give_up_on_unrefuted() {
  for (const auto& [member, peer] : peers_) {
    if (peer.state.presence != Presence::disconnected) continue;
    const Time due = peer.state_since + kTimeToRefute;
    if (due <= context_.now()) {
      context_.network.set_present(member, false);
    } else {
      refutation_timer_.fire_by(due);
    }
  }
}

void Liveness::on_silence(MemberId member) { peers_[member].silence_announced = context_.now(); }

void Liveness::say_goodbye(std::vector<ClosedGroup> closed_groups) {
  announce(context_.self, {Presence::left, std::move(closed_groups)});
  router_.flush();
}

void Liveness::report_links(Topic query, const RangeSet& unresponsive) {
  for (const MemberId member : graph_.neighbours()) {
    if (!unresponsive.contains(member)) continue;
    const bool host_responds = context_.network.host_responds(member);
    router_.reply(query, LinkStatus{member, graph_.quiet_for(member), host_responds});
  }
}

void Liveness::send_heartbeat() {
  router_.send_heartbeat(heartbeat_);
  graph_.bypass_links_quiet_for(3 * heartbeat_interval());
  watch_for_silence();
  after_heartbeat_();
  heartbeat_timer_.fire_within(heartbeat_interval());
}

// A silence that lasts is reported again, for the sake of groups that were opened meanwhile.
void Liveness::watch_for_silence() {
  const Time now = context_.now();
  for (const MemberId member : graph_.neighbours()) {
    Time& not_before = peers_[member].next_silence_check;
    const Time due = std::max(now + (peer_timeout() - graph_.quiet_for(member)), not_before);
    if (due > now) {
      silence_timer_.fire_by(due);
      continue;
    }
    not_before = now + std::max<Duration>(peer_timeout(), 1s);
    if (peers_[member].silence_announced + kSameSilence > now) continue;
    router_.announce(member, {router_.next_round(Topic::of<Silence>(member))}, Silence{});
  }
}

void Liveness::suspect(MemberId member, Presence presence, Duration delay) {
  const Suspicion suspicion{presence, context_.now() + delay};
  Suspicion& held = suspicions_.try_emplace(member, suspicion).first->second;
  if (presence > held.presence) held = suspicion;
  suspicion_timer_.fire_by(held.due);
}

void Liveness::announce_due_suspicions() {
  for (auto entry = suspicions_.begin(); entry != suspicions_.end();) {
    const auto [member, suspicion] = *entry;
    if (suspicion.due > context_.now()) {
      suspicion_timer_.fire_by(suspicion.due);
      ++entry;
      continue;
    }
    if (suspicion.presence > peer(member).state.presence) announce(member, {suspicion.presence});
    entry = suspicions_.erase(entry);
  }
}

// Other hosts can only suspect a death, so this member confirms those on its own host. It waits
// until its link to the dead member has closed, so that it has forwarded all that the member sent.
void Liveness::confirm_deaths() {
  std::erase_if(absent_here_, [this](MemberId member) {
    const Presence presence = peer(member).state.presence;
    if (presence == Presence::present || presence >= Presence::died) return true;
    if (graph_.has_open_link(member) || !context_.network.has_witnessed_end_of(member))
      return false;
    announce(member, {Presence::died});
    return true;
  });
  confirm_pause_ = std::min(2 * confirm_pause_, kLongestConfirmPause);
  if (!absent_here_.empty()) confirm_timer_.fire_within(confirm_pause_);
}

// Suspicions and refutations each take a new round, so the later one wins. The final states take
// the last round, in which `died` replaces `refused`, and `left` replaces both.
void Liveness::announce(MemberId member, MemberState state) {
  const bool final = state.presence >= Presence::refused;
  const Version version{final ? UINT32_MAX : router_.next_round(Topic::of<MemberState>(member)),
                        static_cast<uint32_t>(state.presence)};
  router_.announce(member, version, std::move(state));
}

}  // namespace convoke::membership
