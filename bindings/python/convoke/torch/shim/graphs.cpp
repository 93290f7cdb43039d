#include "graphs.hpp"

#include <pthread.h>

#include "group.hpp"

namespace convoke::pytorch {
namespace {

struct ReplayedGroups {
  // Never destroyed, since it is used at exit. A forked child starts afresh.
  static ReplayedGroups& instance() {
    static ReplayedGroups* groups = [] {
      pthread_atfork(nullptr, nullptr, [] { groups = new ReplayedGroups; });
      return new ReplayedGroups;
    }();
    return *groups;
  }

  auto copy() {
    const std::lock_guard lock(mutex);
    std::erase_if(by_id, [](const auto& entry) { return entry.second.expired(); });
    return by_id;
  }

  std::mutex mutex;
  std::map<UnseenFailures::GroupId, std::weak_ptr<Group>> by_id;
};

}  // namespace

void expect_replays(const std::shared_ptr<Group>& group) {
  ReplayedGroups& groups = ReplayedGroups::instance();
  const std::lock_guard lock(groups.mutex);
  groups.by_id.try_emplace(group->id(), group);
}

void note_failed_replays() {
  for (const auto& [id, weak] : ReplayedGroups::instance().copy()) {
    const std::shared_ptr<Group> group = weak.lock();
    if (const auto failure = group ? group->failure() : std::nullopt) {
      UnseenFailures::instance().add(id, *failure, /*is_orphaned=*/true);
    }
  }
}

}  // namespace convoke::pytorch
