#include "membership/roster.hpp"

#include "base/text.hpp"

namespace convoke::membership {

Roster::Roster(std::span<const Member> job, std::vector<MemberId> members)
    : job_(job), members_(std::move(members)) {
  for (int rank = 0; rank < size(); ++rank) ranks_.emplace_back(members_[rank], rank);
  std::sort(ranks_.begin(), ranks_.end());
}

std::optional<int> Roster::rank_of(MemberId member) const {
  const auto found = std::lower_bound(ranks_.begin(), ranks_.end(), std::pair(member, 0));
  if (found == ranks_.end() || found->first != member) return std::nullopt;
  return found->second;
}

std::vector<int> Roster::checked(std::vector<int> ranks) const {
  std::erase_if(ranks, [&](int rank) { return rank < 0 || rank >= size(); });
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

std::string Roster::name(int rank) const {
  const Member& process = job_[member(rank)];
  return text("rank {} ({}, pid {})", rank, process.host_name, process.pid);
}

std::string Roster::name(std::span<const int> ranks) const {
  constexpr size_t kMostNamed = 16;
  std::string names;
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (i == kMostNamed) return text("{} and {} more", names, ranks.size() - i);
    names += (i == 0 ? "" : ", ") + name(ranks[i]);
  }
  return names;
}

}  // namespace convoke::membership
