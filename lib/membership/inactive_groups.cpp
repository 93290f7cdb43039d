#include "membership/inactive_groups.hpp"

#include <algorithm>

namespace convoke::membership {
namespace {

constexpr size_t kMostPendingConnections = 256;  // a quarter of the usual `ulimit -n`
constexpr size_t kMostUnopenedGroups = 4096;
constexpr size_t kClosedGroupsKept = 1024;
constexpr size_t kGroupsInGoodbye = 8;
constexpr Duration kNoticeDelay = 100ms;  // a goodbye meanwhile replaces the Closed messages

}  // namespace

InactiveGroups::Arrivals InactiveGroups::on_opened(GroupId group) {
  if (closed_.erase(group) != 0) std::erase(closing_order_, group);
  auto entry = unopened_.extract(group);
  if (entry.empty()) return {};
  if (!entry.mapped().closed_by.empty()) std::erase(notice_order_, group);
  pending_count_ -= entry.mapped().connections.size();
  return std::move(entry.mapped());
}

void InactiveGroups::on_closed(GroupId group, Activity activity, std::vector<MemberId> peers) {
  on_opened(group);
  context_.network.forget(group);
  closed_[group] = std::move(activity);
  closing_order_.push_back(group);
  std::erase(peers, context_.self);
  if (!peers.empty()) {
    unsent_notices_[group] = std::move(peers);
    notice_timer_.fire_within(kNoticeDelay);
  }
  if (closing_order_.size() > kClosedGroupsKept) {
    if (unsent_notices_.contains(closing_order_.front())) send_notices();
    closed_.erase(closing_order_.front());
    closing_order_.pop_front();
  }
}

bool InactiveGroups::is_full(size_t expected) const {
  return pending_count_ + expected >= kMostPendingConnections;
}

void InactiveGroups::hold(GroupId group, PendingConnection connection) {
  if (closed(group) != nullptr) return context_.network.forget(group);
  ++pending_count_;
  unopened_[group].connections.push_back(std::move(connection));
}

// A late Closed message for a group that this member has forgotten would be kept for ever, so the
// oldest are dropped. If one was still needed, its sender repeats it when a call dials that rank.
void InactiveGroups::on_closed_by(MemberId member, GroupId group, const Activity& activity) {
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

void InactiveGroups::on_announcement(const Announcement& announcement) {
  if (const auto* query = std::get_if<StatusQuery>(&announcement.content)) {
    answer(announcement, query->members, RankStatus{});
  } else if (const auto* ballot = std::get_if<Ballot>(&announcement.content)) {
    answer(announcement, ballot->members,
           Vote{.ballot = announcement.version, .instance = ballot->instance});
  }
}

const Activity* InactiveGroups::closed(GroupId group) const {
  const auto found = closed_.find(group);
  return found == closed_.end() ? nullptr : &found->second;
}

std::vector<ClosedGroup> InactiveGroups::recently_closed() const {
  std::vector<ClosedGroup> closed_groups;
  for (size_t age = 0; age < std::min(kGroupsInGoodbye, closing_order_.size()); ++age) {
    const GroupId group = closing_order_.rbegin()[age];
    closed_groups.push_back({group, closed_.at(group)});
  }
  return closed_groups;
}

void InactiveGroups::answer(const Announcement& asked, const RangeSet& members,
                            Message if_unopened) {
  if (!members.contains(context_.self)) return;
  const Activity* activity = closed(asked.subject);
  router_.reply(asked.topic(), activity != nullptr ? Closed{*activity} : std::move(if_unopened));
}

void InactiveGroups::send_notices() {
  for (auto& [group, peers] : std::exchange(unsent_notices_, {})) {
    if (const Activity* activity = closed(group)) {
      router_.send(std::move(peers), group, Closed{*activity});
    }
  }
}

}  // namespace convoke::membership
