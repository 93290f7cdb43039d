// Puts the parts together, and hands each event to the one that it concerns.
#include "membership/membership.hpp"

#include <map>

#include "base/log.hpp"
#include "membership/group_protocol.hpp"
#include "membership/inactive_groups.hpp"
#include "membership/surveys.hpp"

namespace convoke::membership {
namespace {

constexpr size_t kCallsInClosedGroup = 32;

class Protocol final : public Membership, private Router::Listener {
 public:
  Protocol(ControlNetwork& network, MemberId self, std::span<const Member> members,
           Heartbeat heartbeat)
      : context_{network, self, members, TimerQueue(network.now())},
        liveness_(context_, graph_, router_, heartbeat, [this] { sample_activity(); }) {}

  void on_connected(MemberId member, Purpose purpose, Connection connection) override {
    if (!is_peer(member) || purpose.lane > LaneId::messages) return;
    handle([&] {
      if (purpose.control) {
        graph_.on_connected(member);
        liveness_.on_connected(member);
        return router_.on_connected(member);
      }
      dial_backs_.erase({purpose.group, member, purpose.lane});
      GroupProtocol* group = find(purpose.group);
      if (group == nullptr) {
        inactive_.hold(purpose.group, {member, purpose.lane, std::move(connection)});
      } else if (const auto rank = group->roster.rank_of(member)) {
        group->connector.on_connected(purpose.lane, *rank, std::move(connection));
      }
    });
  }

  void on_dial_failed(MemberId member, Purpose purpose, DialFailure failure) override {
    if (!is_peer(member)) return;
    handle([&] {
      liveness_.on_dial_failed(member, purpose, failure);
      if (purpose.control) return graph_.on_dial_failed(member);
      if (const auto request = dial_backs_.extract({purpose.group, member, purpose.lane})) {
        router_.send({member}, purpose.group,
                     DialFailed{purpose.lane, failure.attempts, failure.is_own_fault},
                     request.mapped());
      }
      GroupProtocol* group = find(purpose.group);
      if (const auto rank = group != nullptr ? group->roster.rank_of(member) : std::nullopt) {
        group->connector.on_dial_failed(purpose.lane, *rank, failure);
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
        router_.receive(member, record);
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

  // Only a warning, since the connection that could not be accepted may be a stranger's. If it was
  // a member's, that member will ask to be dialled back, and that dial fails only the group
  // concerned.
  void on_out_of_descriptors(std::string message) override {
    if (std::exchange(has_warned_of_shortage_, true)) return;
    log(CONVOKE_LOG_WARNING, "rank {} {}", context_.self, message);
  }

  void on_unreachable(MemberId member, GroupId id, const std::string& reason) override {
    handle([&] {
      GroupProtocol* group = find(id);
      if (const auto rank = group != nullptr ? group->roster.rank_of(member) : std::nullopt) {
        return group->connector.on_unreachable(*rank, reason);
      }
      log(CONVOKE_LOG_WARNING, "rank {} could not deliver its last messages to rank {}: {}",
          context_.self, member, reason);
    });
  }

  void relay(MemberId member, const SocketRequest& request) override {
    handle([&] { router_.send({member}, {}, request, request.attempt); });
  }

  bool has_room_for(GroupId id) const override {
    return !inactive_.is_full() || groups_.contains(id) || inactive_.closed(id) != nullptr;
  }

  Time next_timer() const override { return has_left_ ? kNever : context_.timers.next_due(); }

  void on_timer() override {
    handle([] {});
    while (!has_left_ && context_.timers.fire_next()) run_deferred();
  }

  std::vector<MemberId> missing_neighbours() const override { return graph_.missing(); }

  void open_group(GroupId id, Roster roster, std::shared_ptr<GroupObserver> observer) override {
    handle([&] {
      const auto [entry, is_new] = groups_.try_emplace(id, context_, router_, liveness_, id,
                                                       std::move(roster), std::move(observer));
      if (is_new) catch_up(entry->second);
    });
  }

  void close_group(GroupId id) override {
    handle([&] {
      GroupProtocol* group = find(id);
      group != nullptr ? close(*group) : inactive_.on_closed(id, {}, {});
    });
  }

  void connect(GroupId id, LaneId lane, int rank) override {
    with_group(id, [&](GroupProtocol& group) { group.connector.connect(lane, rank); });
  }

  void report(GroupId id, FailureReport report) override {
    with_group(id, [&](GroupProtocol& group) { group.diagnosis.report(std::move(report)); });
  }

  void announce(GroupId id, Failure failure) override {
    handle([&] {
      GroupProtocol* group = find(id);
      group != nullptr ? group->fail(std::move(failure)) : announce_failure(router_, id, failure);
    });
  }

  void shrink(GroupId id, std::vector<int> exclude, Time deadline, ShrinkCallback done) override {
    with_group(id, [&](GroupProtocol& group) {
      group.recovery.shrink(std::move(exclude), deadline, std::move(done));
    });
  }

  void abandon_shrink(GroupId id) override {
    with_group(id, [&](GroupProtocol& group) { group.recovery.abandon_shrink(); });
  }

  void agree(GroupId id, bool ok, Time deadline, AgreementCallback done) override {
    with_group(id,
               [&](GroupProtocol& group) { group.recovery.agree(ok, deadline, std::move(done)); });
  }

  void abandon_agreement(GroupId id) override {
    with_group(id, [&](GroupProtocol& group) { group.recovery.abandon_agreement(); });
  }

  void survey(std::chrono::seconds window, Duration max_wait, SurveyCallback done) override {
    handle([&] { surveys_.start(window, max_wait, std::move(done)); });
  }

  Surveys& surveys() override { return surveys_; }

  void leave() override {
    handle([&] {
      while (!groups_.empty()) close(groups_.begin()->second);
      liveness_.say_goodbye(inactive_.recently_closed());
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
    InactiveGroups::Arrivals arrivals = inactive_.on_opened(group.id);
    const Roster& roster = group.roster;
    for (auto& [member, lane, connection] : arrivals.connections) {
      if (const auto rank = roster.rank_of(member)) {
        group.connector.on_connected(lane, *rank, std::move(connection));
      }
    }
    for (const Topic topic : {Topic::of<GroupFailure>(group.id), Topic::of<Decision>(group.id),
                              Topic::of<Ballot>(group.id)}) {
      if (const auto* said = router_.latest(topic)) group.on_announcement(Announcement(*said));
    }
    for (const auto& [member, activity] : arrivals.closed_by) {
      if (const auto rank = roster.rank_of(member)) group.on_closed_by(*rank, activity);
    }
    for (const int rank : group.absent_ranks()) {
      group.connector.on_presence(rank, group.presence_since(rank));
    }
  }

  // A failed group's members are not sent Closed. Any that shrink it will get one in reply to a
  // ballot.
  void close(GroupProtocol& group) {
    const GroupId id = group.id;
    group.resign();
    std::vector<MemberId> peers;
    for (int rank = 0; rank < group.roster.size() && !group.failure(); ++rank) {
      if (!group.is_gone(rank)) peers.push_back(group.roster.member(rank));
    }
    if (const auto survivors = group.recovery.undelivered_survivors()) decline(id, *survivors);
    inactive_.on_closed(id, group.activity(kCallsInClosedGroup), std::move(peers));
    std::erase_if(dial_backs_, [&](const auto& entry) { return get<0>(entry.first) == id; });
    groups_.erase(id);
    if (const auto* ballot = router_.latest(Topic::of<Ballot>(id)))
      inactive_.on_announcement(*ballot);
  }

  // This member has given up on a shrink. If the survivors include it all the same, it closes their
  // new group, so that they do not wait for it.
  void decline(GroupId parent, const std::vector<MemberId>& survivors) {
    const GroupId id = successor_id(parent, survivors);
    if (!holds(survivors, context_.self) || find(id) != nullptr) return;
    inactive_.on_closed(id, {}, survivors);
  }

  void sample_activity() {
    for (auto& [id, group] : groups_) group.sample_activity();
  }

  void on_heartbeat(const Heartbeat& heartbeat) override { liveness_.on_heartbeat(heartbeat); }

  void on_announcement(const Announcement& announcement) override {
    if (announcement.about_member()) {
      return on_member_update(static_cast<MemberId>(announcement.subject), announcement.content);
    }
    if (const auto* query = std::get_if<SurveyQuery>(&announcement.content)) {
      return surveys_.on_query(announcement, *query);
    }
    if (const auto* query = std::get_if<StatusQuery>(&announcement.content)) {
      liveness_.report_links(announcement.topic(), query->unresponsive);
    }
    if (const auto* decision = std::get_if<Decision>(&announcement.content)) {
      if (decision->instance == kShrink && inactive_.closed(announcement.subject) != nullptr) {
        decline(announcement.subject, decision->survivors);
      }
    }
    GroupProtocol* group = find(announcement.subject);
    group != nullptr ? group->on_announcement(announcement)
                     : inactive_.on_announcement(announcement);
  }

  void on_member_update(MemberId member, const Content& content) {
    const auto* state = std::get_if<MemberState>(&content);
    state != nullptr ? liveness_.on_state(member, *state) : liveness_.on_silence(member);
    if (member == context_.self) return;
    for (auto& [id, group] : groups_) {
      const std::optional<int> rank = group.roster.rank_of(member);
      if (!rank) continue;
      if (state != nullptr) {
        group.on_presence(*rank, context_.now());
      } else if (!group.is_gone(*rank)) {
        group.diagnosis.on_silence();
      }
    }
  }

  void on_message(MemberId sender, GroupId id, const Message& message) override {
    if (const auto* request = std::get_if<DialRequest>(&message)) {
      dial_back(sender, id, *request);
    } else if (const auto* for_socket = std::get_if<SocketRequest>(&message)) {
      context_.network.on_request(sender, *for_socket);
    } else if (const auto* reply = std::get_if<SurveyReply>(&message)) {
      surveys_.on_reply(sender, *reply);
    } else if (GroupProtocol* group = find(id)) {
      group->on_message(sender, message);
    } else if (const auto* closed = std::get_if<Closed>(&message)) {
      inactive_.on_closed_by(sender, id, closed->activity);
    }
  }

  void dial_back(MemberId member, GroupId id, const DialRequest& request) {
    if (!is_peer(member)) return;
    if (const Activity* activity = inactive_.closed(id)) {
      return router_.send({member}, id, Closed{*activity}, request.attempt);
    }
    // Ignoring the request is safe, since it is repeated. Dials under way will need room too.
    if (find(id) == nullptr && inactive_.is_full(dial_backs_.size())) return;
    dial_backs_[{id, member, request.lane}] = request.attempt;
    context_.network.dial(member, {false, id, request.lane});
  }

  Context context_;
  Graph graph_{context_};
  Router router_{context_, graph_, *this};
  Liveness liveness_;
  InactiveGroups inactive_{context_, router_};
  std::map<GroupId, GroupProtocol> groups_;
  Surveys surveys_{context_, graph_, router_, liveness_, groups_};
  // The dials that peers asked for, each with the detour by which the request got through.
  std::map<std::tuple<GroupId, MemberId, LaneId>, uint32_t> dial_backs_;
  bool has_left_ = false;
  bool has_warned_of_shortage_ = false;
};

}  // namespace
}  // namespace convoke::membership

namespace convoke {

std::unique_ptr<Membership> Membership::create(ControlNetwork& network, MemberId self,
                                               std::span<const Member> members,
                                               Duration peer_timeout, int other_jobs) {
  const membership::Heartbeat heartbeat{peer_timeout, longest_heartbeat_interval(other_jobs)};
  return std::make_unique<membership::Protocol>(network, self, members, heartbeat);
}

}  // namespace convoke
