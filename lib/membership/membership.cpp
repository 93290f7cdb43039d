// Puts the parts together, and hands each event to the one that it concerns.
#include "membership/membership.hpp"

#include <map>

#include "base/log.hpp"
#include "membership/group_protocol.hpp"
#include "membership/lobby.hpp"

namespace convoke::membership {
namespace {

constexpr size_t kCallsInFarewell = 32;

class Protocol final : public Membership, private Mesh::Listener {
 public:
  Protocol(ControlNetwork& network, MemberId self, std::span<const Member> members,
           Duration peer_timeout)
      : context_{network, self, members, Timers(network.now())},
        liveness_(context_, graph_, mesh_, peer_timeout, [this] { sample_activity(); }) {}

  void on_connected(MemberId member, Purpose purpose, Connection connection) override {
    if (!is_peer(member) || purpose.lane > LaneId::messages) return;
    handle([&] {
      if (purpose.control) {
        graph_.on_connected(member);
        liveness_.on_connected(member);
        return mesh_.on_connected(member);
      }
      dial_backs_.erase({purpose.group, member, purpose.lane});
      GroupProtocol* group = find(purpose.group);
      if (group == nullptr) {
        lobby_.park(purpose.group, {member, purpose.lane, std::move(connection)});
      } else if (const auto rank = group->roster.rank_of(member)) {
        group->lanes.on_connected(purpose.lane, *rank, std::move(connection));
      }
    });
  }

  void on_dial_failed(MemberId member, Purpose purpose, DialFailure failure) override {
    if (!is_peer(member)) return;
    handle([&] {
      liveness_.on_dial_failed(member, purpose, failure);
      if (purpose.control) return graph_.on_dial_failed(member);
      if (const auto request = dial_backs_.extract({purpose.group, member, purpose.lane})) {
        mesh_.send({member}, purpose.group, DialFailed{purpose.lane, failure.attempts},
                   request.mapped());
      }
      GroupProtocol* group = find(purpose.group);
      if (const auto rank = group != nullptr ? group->roster.rank_of(member) : std::nullopt) {
        group->lanes.on_dial_failed(purpose.lane, *rank, failure);
      }
    });
  }

  void on_frame(MemberId member, std::string_view frame) override {
    if (!is_peer(member)) return;
    WireReader reader(frame);
    while (reader.remaining() > 0) {
      Record record;
      try {
        record = decode(reader, context_.size());
      } catch (const Error& error) {
        return log(CONVOKE_LOG_WARNING, "dropped a control frame from rank {}: {}", member,
                   error.message);
      }
      handle([&] {
        graph_.on_heard(member);
        mesh_.receive(member, record);
      });
    }
  }

  void on_link_closed(MemberId member) override {
    if (!is_peer(member)) return;
    handle([&] {
      liveness_.on_link_closed(member);
      graph_.on_closed(member);
    });
  }

  bool has_room_for(GroupId id) const override {
    return !lobby_.is_full() || groups_.contains(id) || lobby_.closed(id) != nullptr;
  }

  Time next_timer() const override { return has_left_ ? kNever : context_.timers.next_due(); }

  void on_timer() override {
    handle([] {});
    while (!has_left_ && context_.timers.ring_next_alarm()) run_deferred();
  }

  std::vector<MemberId> missing_neighbours() const override { return graph_.missing(); }

  void open_group(GroupId id, std::vector<MemberId> members,
                  std::shared_ptr<GroupObserver> observer) override {
    handle([&] {
      const auto [entry, is_new] = groups_.try_emplace(id, context_, mesh_, liveness_, id,
                                                       std::move(members), std::move(observer));
      if (is_new) catch_up(entry->second);
    });
  }

  void close_group(GroupId id) override {
    handle([&] {
      GroupProtocol* group = find(id);
      group != nullptr ? close(*group) : lobby_.on_closed(id, {}, {});
    });
  }

  void connect(GroupId id, LaneId lane, int rank) override {
    with_group(id, [&](GroupProtocol& group) { group.lanes.connect(lane, rank); });
  }

  void report(GroupId id, FailureReport report) override {
    with_group(id, [&](GroupProtocol& group) { group.diagnosis.report(std::move(report)); });
  }

  void announce(GroupId id, Failure failure) override {
    with_group(id, [&](GroupProtocol& group) { group.fail(std::move(failure)); });
  }

  void shrink(GroupId id, std::vector<int> exclude, Time deadline, ShrinkCallback done) override {
    with_group(id, [&](GroupProtocol& group) {
      group.shrink.start(std::move(exclude), deadline, std::move(done));
    });
  }

  void abandon_shrink(GroupId id) override {
    with_group(id, [&](GroupProtocol& group) { group.shrink.consensus().abandon(); });
  }

  void agree(GroupId id, bool ok, Time deadline, AgreementCallback done) override {
    with_group(
        id, [&](GroupProtocol& group) { group.agreements.start(ok, deadline, std::move(done)); });
  }

  void abandon_agreement(GroupId id) override {
    with_group(id, [&](GroupProtocol& group) { group.agreements.abandon(); });
  }

  void leave() override {
    handle([&] {
      while (!groups_.empty()) close(groups_.begin()->second);
      liveness_.say_goodbye(lobby_.latest_farewells());
      has_left_ = true;
    });
  }

 private:
  void handle(auto event) {
    if (has_left_) return;
    context_.timers.advance(context_.network.now());
    event();
    run_deferred();
  }

  void with_group(GroupId id, auto event) {
    handle([&] {
      if (GroupProtocol* group = find(id)) event(*group);
    });
  }

  // An observer may call back in, so each action leaves the queue before it runs.
  void run_deferred() {
    while (!context_.deferred.empty() && !has_left_) {
      const std::function<void()> action = std::move(context_.deferred.front());
      context_.deferred.pop_front();
      action();
    }
  }

  bool is_peer(MemberId member) const {
    return member >= 0 && member < context_.size() && member != context_.self;
  }

  GroupProtocol* find(GroupId id) {
    const auto found = groups_.find(id);
    return found == groups_.end() ? nullptr : &found->second;
  }

  // Delivers what came before the group was opened, causes before their effects.
  void catch_up(GroupProtocol& group) {
    Lobby::Arrivals arrivals = lobby_.on_opened(group.id);
    const Roster& roster = group.roster;
    for (auto& [member, lane, connection] : arrivals.connections) {
      if (const auto rank = roster.rank_of(member)) {
        group.lanes.on_connected(lane, *rank, std::move(connection));
      }
    }
    for (const Topic topic : {Topic::of<Verdict>(group.id), Topic::of<Decision>(group.id),
                              Topic::of<Ballot>(group.id)}) {
      if (const Bulletin* bulletin = mesh_.latest(topic)) group.on_bulletin(Bulletin(*bulletin));
    }
    for (const auto& [member, activity] : arrivals.closed_by) {
      if (const auto rank = roster.rank_of(member)) group.on_closed_by(*rank, activity);
    }
    for (int rank = 0; rank < roster.size(); ++rank) {
      group.lanes.on_presence(rank, liveness_.fate_learned(roster.member(rank)));
    }
  }

  // The members of a failed group need no notice, and those that are shrinking it will ask.
  void close(GroupProtocol& group) {
    const GroupId id = group.id;
    group.resign();
    std::vector<MemberId> peers;
    for (int rank = 0; rank < group.roster.size() && !group.failure(); ++rank) {
      if (!group.is_gone(rank)) peers.push_back(group.roster.member(rank));
    }
    if (const auto survivors = group.shrink.unclaimed()) decline(id, *survivors);
    lobby_.on_closed(id, group.activity(kCallsInFarewell), std::move(peers));
    std::erase_if(dial_backs_, [&](const auto& entry) { return get<0>(entry.first) == id; });
    groups_.erase(id);
    if (const Bulletin* ballot = mesh_.latest(Topic::of<Ballot>(id))) lobby_.on_bulletin(*ballot);
  }

  // This member gave up on a shrink. If that counted it in, the others must not wait for it.
  void decline(GroupId parent, const std::vector<MemberId>& survivors) {
    const GroupId id = successor_id(parent, survivors);
    if (holds(survivors, context_.self) && find(id) == nullptr) lobby_.on_closed(id, {}, survivors);
  }

  void sample_activity() {
    for (auto& [id, group] : groups_) group.sample_activity();
  }

  void on_heartbeat(const Heartbeat& heartbeat) override { liveness_.on_heartbeat(heartbeat); }

  void on_bulletin(const Bulletin& bulletin) override {
    if (bulletin.about_member()) {
      return on_news_of(static_cast<MemberId>(bulletin.subject), bulletin.news);
    }
    if (const auto* search = std::get_if<Search>(&bulletin.news)) {
      std::vector<Sighting> sightings = liveness_.sightings(search->absentees);
      if (!sightings.empty()) {
        mesh_.reply(bulletin.topic(), Sightings{bulletin.version, std::move(sightings)});
      }
    }
    if (const auto* decision = std::get_if<Decision>(&bulletin.news)) {
      if (decision->instance == kShrink && lobby_.closed(bulletin.subject) != nullptr) {
        decline(bulletin.subject, decision->survivors);
      }
    }
    GroupProtocol* group = find(bulletin.subject);
    group != nullptr ? group->on_bulletin(bulletin) : lobby_.on_bulletin(bulletin);
  }

  void on_news_of(MemberId member, const News& news) {
    const auto* fate = std::get_if<Fate>(&news);
    fate != nullptr ? liveness_.on_fate(member, *fate) : liveness_.on_silence(member);
    if (member == context_.self) return;
    for (auto& [id, group] : groups_) {
      const std::optional<int> rank = group.roster.rank_of(member);
      if (!rank) continue;
      if (fate != nullptr) {
        group.on_presence(*rank, context_.now());
      } else if (!group.is_gone(*rank)) {
        group.diagnosis.on_silence();
      }
    }
  }

  void on_note(MemberId sender, GroupId id, const Note& note) override {
    if (const auto* request = std::get_if<DialRequest>(&note)) {
      dial_back(sender, id, *request);
    } else if (GroupProtocol* group = find(id)) {
      group->on_note(sender, note);
    } else if (const auto* closed = std::get_if<Closed>(&note)) {
      lobby_.on_closed_by(sender, id, closed->activity);
    }
  }

  void dial_back(MemberId member, GroupId id, const DialRequest& request) {
    if (!is_peer(member)) return;
    if (const Activity* activity = lobby_.closed(id)) {
      return mesh_.send({member}, id, Closed{*activity}, request.attempt);
    }
    // The request is repeated. Dials that are under way will need room too.
    if (find(id) == nullptr && lobby_.is_full(dial_backs_.size())) return;
    dial_backs_[{id, member, request.lane}] = request.attempt;
    context_.network.dial(member, {false, id, request.lane});
  }

  Context context_;
  Graph graph_{context_};
  Mesh mesh_{context_, graph_, *this};
  Liveness liveness_;
  Lobby lobby_{context_, mesh_};
  std::map<GroupId, GroupProtocol> groups_;
  // The dials that peers asked for, each with the detour by which the request got through.
  std::map<std::tuple<GroupId, MemberId, LaneId>, uint32_t> dial_backs_;
  bool has_left_ = false;
};

}  // namespace
}  // namespace convoke::membership

namespace convoke {

std::unique_ptr<Membership> Membership::create(ControlNetwork& network, MemberId self,
                                               std::span<const Member> members,
                                               Duration peer_timeout) {
  return std::make_unique<membership::Protocol>(network, self, members, peer_timeout);
}

}  // namespace convoke
