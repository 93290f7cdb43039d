#include "base/host_list.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/parse.hpp"

namespace convoke {
namespace {

constexpr std::string_view kSeparators = ", \t\r\n";
constexpr size_t kLongestName = 255;

uint64_t saturating_sum(uint64_t a, uint64_t b) { return a + std::min(b, UINT64_MAX - a); }

uint64_t saturating_product(uint64_t a, uint64_t b) {
  return a != 0 && b > UINT64_MAX / a ? UINT64_MAX : a * b;
}

std::string padded(uint64_t number, size_t width) { return text("{:0{}}", number, width); }

// The shell's braces and wildcards, or a host file's "slots=8", must not pass for one host's name.
bool is_other_notation(std::string_view name) {
  return name.find_first_of("{}*?;=") != name.npos || name.find("..") != name.npos;
}

}  // namespace

HostList::HostList(std::string_view list) : quoted_(parse::printable(list, 80)) {
  std::string_view rest = list;
  while (true) {
    const size_t start = rest.find_first_not_of(kSeparators);
    if (start == rest.npos) break;
    rest.remove_prefix(start);
    if (rest.starts_with('[')) reject("a bracket must follow a name, as in node[01-16]");
    size_ = saturating_sum(size_, count_hosts(patterns_.emplace_back(take_pattern(rest))));
  }
  if (patterns_.empty()) reject("it names no host");
}

std::string HostList::first() const {
  std::string name;
  for (const auto& [prefix, ranges] : patterns_.front()) {
    name += prefix;
    if (!ranges.empty()) name += padded(ranges.front().low, ranges.front().width);
  }
  return name;
}

std::vector<std::string> HostList::expand() const {
  if (size_ > kMostExpanded) reject(text("it names more than {} hosts", kMostExpanded));
  std::vector<std::string> hosts;
  for (const Pattern& pattern : patterns_) {
    std::vector<std::string> names = {""};
    for (const auto& [prefix, ranges] : pattern) {
      std::vector<std::string> longer;
      for (const std::string& name : names) {
        if (ranges.empty()) longer.push_back(name + prefix);
        for (const Range& range : ranges) {
          for (uint64_t step = 0; step <= range.high - range.low; ++step) {
            longer.push_back(name + prefix + padded(range.low + step, range.width));
          }
        }
      }
      names = std::move(longer);
    }
    std::ranges::move(names, std::back_inserter(hosts));
  }
  return hosts;
}

// Takes one name, up to the next separator outside its brackets.
HostList::Pattern HostList::take_pattern(std::string_view& rest) const {
  Pattern pattern;
  while (!rest.empty() && kSeparators.find(rest.front()) == kSeparators.npos) {
    const std::string_view prefix = rest.substr(0, rest.find_first_of("[], \t\r\n"));
    rest.remove_prefix(prefix.size());
    if (is_other_notation(prefix)) reject("write several hosts as node[01-16] or a,b,c");
    if (prefix != parse::printable(prefix, prefix.size())) reject("it has a control character");
    if (rest.starts_with(']')) reject("a ']' has no '['");
    Part& part = pattern.emplace_back(Part{.prefix = std::string(prefix)});
    if (!rest.starts_with('[')) break;
    const size_t close = rest.find(']');
    if (close == rest.npos) reject("a '[' has no ']'");
    part.ranges = read_ranges(rest.substr(1, close - 1));
    rest.remove_prefix(close + 1);
  }
  return pattern;
}

// "01-04,07"
std::vector<HostList::Range> HostList::read_ranges(std::string_view bracket) const {
  std::vector<Range> ranges;
  for (const std::string_view range : parse::split(bracket, ',')) {
    if (range.empty()) continue;
    const std::vector<std::string_view> ends = parse::split(range, '-');
    const std::optional<uint64_t> low = parse::number(ends.front(), 0, UINT64_MAX);
    const std::optional<uint64_t> high = parse::number(ends.back(), 0, UINT64_MAX);
    if (ends.size() > 2 || !low || !high) {
      reject(text("'{}' is no number, nor a range such as 01-16", parse::printable(range, 40)));
    }
    if (*low > *high) reject(text("the range {}-{} runs backwards", *low, *high));
    ranges.push_back({*low, *high, ends.front().size()});
  }
  if (ranges.empty()) reject("a bracket is empty");
  return ranges;
}

// Also checks that none of their names is too long.
uint64_t HostList::count_hosts(const Pattern& pattern) const {
  uint64_t hosts = 1;
  size_t longest_name = 0;
  for (const auto& [prefix, ranges] : pattern) {
    uint64_t numbers = 0;
    size_t widest = 0;
    for (const Range& range : ranges) {
      numbers = saturating_sum(numbers, saturating_sum(range.high - range.low, 1));
      widest = std::max({widest, range.width, std::to_string(range.high).size()});
    }
    if (!ranges.empty()) hosts = saturating_product(hosts, numbers);
    longest_name += prefix.size() + widest;
  }
  if (longest_name > kLongestName) reject(text("a name is longer than {} bytes", kLongestName));
  return hosts;
}

void HostList::reject(std::string_view cause) const {
  refuse("cannot read the host list '{}': {}", quoted_, cause);
}

}  // namespace convoke
