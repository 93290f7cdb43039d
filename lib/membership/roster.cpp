#include "membership/roster.hpp"

#include "base/text.hpp"

namespace convoke::membership {

RangeSet RangeSet::of(std::vector<int> numbers) {
  std::ranges::sort(numbers);
  std::vector<Range> ranges;
  for (const uint32_t number : numbers) {
    Range* open = ranges.empty() ? nullptr : &ranges.back();
    if (open != nullptr && (open->first == open->last || number - open->last == open->stride)) {
      *open = {open->first, number, number - open->last};
    } else {
      ranges.push_back({number, number});
    }
  }
  return {ranges};
}

bool RangeSet::contains(int number) const {
  const auto n = static_cast<uint32_t>(number);
  const auto range = std::ranges::lower_bound(ranges, n, {}, &Range::last);
  return range != ranges.end() && n >= range->first && (n - range->first) % range->stride == 0;
}

Roster::Roster(std::span<const Member> job, std::vector<MemberId> members) : job_(job) {
  table_->set = RangeSet::of(members);
  table_->members = std::move(members);
  for (int rank = 0; rank < size(); ++rank) table_->ranks.emplace_back(member(rank), rank);
  std::ranges::sort(table_->ranks);
}

std::optional<int> Roster::rank_of(MemberId member) const {
  const auto found = std::ranges::lower_bound(table_->ranks, std::pair(member, 0));
  if (found == table_->ranks.end() || found->first != member) return std::nullopt;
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
