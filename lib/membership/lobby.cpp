#include "membership/lobby.hpp"

#include <algorithm>

namespace convoke::membership {
namespace {

constexpr size_t kMostParkedConnections = 256;  // a quarter of the usual `ulimit -n`
constexpr size_t kMostUnopenedGroups = 4096;
constexpr size_t kClosedGroupsKept = 1024;
constexpr size_t kFarewellsInGoodbye = 8;
constexpr Duration kNoticeDelay = 100ms;

}  // namespace

Lobby::Lobby(Context& context, Mesh& mesh)
    : context_(context), mesh_(mesh), notice_alarm_(context.timers, [this] { send_notices(); }) {}

Lobby::Arrivals Lobby::on_opened(GroupId group) {
  if (closed_.erase(group) != 0) std::erase(closing_order_, group);
  auto entry = unopened_.extract(group);
  if (entry.empty()) return {};
  if (!entry.mapped().closed_by.empty()) std::erase(notice_order_, group);
  parked_count_ -= entry.mapped().connections.size();
  return std::move(entry.mapped());
}

void Lobby::on_closed(GroupId group, Activity activity, std::vector<MemberId> peers) {
  on_opened(group);
  context_.network.forget(group);
  closed_[group] = std::move(activity);
  closing_order_.push_back(group);
  std::erase(peers, context_.self);
  if (!peers.empty()) {
    unsent_notices_[group] = std::move(peers);
    notice_alarm_.ring_within(kNoticeDelay);
  }
  if (closing_order_.size() > kClosedGroupsKept) {
    if (unsent_notices_.contains(closing_order_.front())) send_notices();
    closed_.erase(closing_order_.front());
    closing_order_.pop_front();
  }
}

bool Lobby::is_full(size_t expected) const {
  return parked_count_ + expected >= kMostParkedConnections;
}

void Lobby::park(GroupId group, ParkedConnection connection) {
  if (closed(group) != nullptr) return context_.network.forget(group);
  ++parked_count_;
  unopened_[group].connections.push_back(std::move(connection));
}

// A late notice for a group that was closed long ago is never collected, so the oldest make room.
// One that is dropped too soon is repeated when a call needs that rank.
void Lobby::on_closed_by(MemberId member, GroupId group, const Activity& activity) {
  if (closed(group) != nullptr) return;
  auto& closed_by = unopened_[group].closed_by;
  if (closed_by.empty()) notice_order_.push_back(group);
  closed_by[member] = activity;
  if (notice_order_.size() <= kMostUnopenedGroups) return;
  const auto oldest = unopened_.find(notice_order_.front());
  notice_order_.pop_front();
  oldest->second.closed_by.clear();
  if (oldest->second.connections.empty()) unopened_.erase(oldest);
}

void Lobby::on_bulletin(const Bulletin& bulletin) {
  if (const auto* inquiry = std::get_if<Inquiry>(&bulletin.news)) {
    answer(bulletin, inquiry->audience, Testimony{bulletin.version});
  } else if (const auto* search = std::get_if<Search>(&bulletin.news)) {
    answer(bulletin, search->audience, Testimony{bulletin.version});
  } else if (const auto* ballot = std::get_if<Ballot>(&bulletin.news)) {
    answer(bulletin, ballot->audience,
           Vote{.ballot = bulletin.version, .instance = ballot->instance});
  }
}

const Activity* Lobby::closed(GroupId group) const {
  const auto found = closed_.find(group);
  return found == closed_.end() ? nullptr : &found->second;
}

std::vector<Farewell> Lobby::latest_farewells() const {
  std::vector<Farewell> farewells;
  for (size_t age = 0; age < std::min(kFarewellsInGoodbye, closing_order_.size()); ++age) {
    const GroupId group = closing_order_.rbegin()[age];
    farewells.push_back({group, closed_.at(group)});
  }
  return farewells;
}

void Lobby::answer(const Bulletin& question, const MemberSet& audience, Note if_unopened) {
  if (!audience.contains(context_.self)) return;
  const Activity* activity = closed(question.subject);
  mesh_.reply(question.topic(), activity != nullptr ? Closed{*activity} : std::move(if_unopened));
}

void Lobby::send_notices() {
  for (auto& [group, peers] : std::exchange(unsent_notices_, {})) {
    if (const Activity* activity = closed(group)) {
      mesh_.send(std::move(peers), group, Closed{*activity});
    }
  }
}

}  // namespace convoke::membership
