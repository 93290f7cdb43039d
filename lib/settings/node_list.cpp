#include "settings/node_list.hpp"

#include <cstdint>

#include "base/parse.hpp"

namespace convoke {
namespace {

// "01-04,07", the inside of one pair of brackets.
std::optional<NodeListSummary> summarise_ranges(std::string_view ranges) {
  NodeListSummary summary;
  for (const std::string_view range : parse::split(ranges, ',')) {
    const auto ends = parse::split(range, '-');
    const auto low = parse::number(ends.front(), 0, UINT64_MAX);
    const auto high = parse::number(ends.back(), 0, UINT64_MAX);
    if (ends.size() > 2 || !low || !high || *low > *high) return std::nullopt;
    summary.several |= !summary.first.empty() || *low != *high;
    if (summary.first.empty()) summary.first = ends.front();
  }
  return summary;
}

// Takes one name, with its brackets, up to the next comma outside them.
std::optional<NodeListSummary> take_name(std::string_view& list) {
  NodeListSummary name;
  while (!list.empty() && !list.starts_with(',')) {
    if (!list.starts_with('[')) {
      name.first += list.front();
      list.remove_prefix(1);
      continue;
    }
    const size_t close = list.find(']');
    if (close == std::string_view::npos) return std::nullopt;
    const auto ranges = summarise_ranges(list.substr(1, close - 1));
    if (!ranges) return std::nullopt;
    name.first += ranges->first;
    name.several |= ranges->several;
    list.remove_prefix(close + 1);
  }
  const auto host = parse::host_and_port(name.first);
  if (!host || host->port != 0) return std::nullopt;
  return name;
}

}  // namespace

std::optional<NodeListSummary> summarise_node_list(std::string_view list) {
  list = parse::trim(list);
  std::optional<NodeListSummary> summary = take_name(list);
  while (summary && !list.empty()) {
    list.remove_prefix(1);
    if (!take_name(list)) return std::nullopt;
    summary->several = true;
  }
  return summary;
}

}  // namespace convoke
