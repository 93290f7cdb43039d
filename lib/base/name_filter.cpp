#include "base/name_filter.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/parse.hpp"

namespace convoke::name_filter {
namespace {

bool take_mark(std::string_view& text, char mark) {
  const bool marked = text.starts_with(mark);
  if (marked) text.remove_prefix(1);
  return marked;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool fits_pattern(std::string_view pattern, std::string_view name) {
  return ::fnmatch(std::string(pattern).c_str(), std::string(name).c_str(), 0) == 0;
}

bool is_malformed(std::string_view name) {
  return name.empty() || name.find_first_of(" /{}=\"'") != std::string_view::npos ||
         name.starts_with('^') || parse::printable(name) != name;
}

std::string_view port_of(std::string_view place) {
  return place.substr(std::min(place.find(':'), place.size()));
}

template <class Matches>
bool decide(Entries filter, Matches entry_matches) {
  bool included = std::ranges::all_of(filter, excludes);
  for (const std::string& entry : filter) {
    if (!entry_matches(entry)) continue;
    if (excludes(entry)) return false;
    included = true;
  }
  return included;
}

}  // namespace

std::optional<std::vector<std::string>> parse(std::string_view list) {
  const bool all_excluded = take_mark(list, '^');
  const bool all_exact = take_mark(list, '=');
  std::vector<std::string> entries;
  std::string_view first_excluded;
  for (std::string_view name : parse::items(list)) {
    const bool has_own_mark = take_mark(name, '^');
    const bool exact = take_mark(name, '=') || all_exact;
    if (is_malformed(name)) return std::nullopt;
    // In "eth*,^eth0,eth1" and in "^eth0,eth*", the last item may be meant either way.
    if (!has_own_mark && !first_excluded.empty() &&
        (!all_excluded || (name != first_excluded && fits_pattern(name, first_excluded)))) {
      refuse("it is unclear whether {0} is excluded, as {1} is: write ^{0}, or put {0} first", name,
             first_excluded);
    }
    const bool excluded = has_own_mark || all_excluded;
    if (excluded && first_excluded.empty()) first_excluded = name;
    entries.push_back(text("{}{}{}", excluded ? "^" : "", exact ? "=" : "", name));
  }
  if (entries.empty()) return std::nullopt;
  return entries;
}

bool matches(std::string_view entry, const std::string& name, Entries present) {
  take_mark(entry, '^');
  const bool exact = take_mark(entry, '=');
  if (fits_pattern(entry, name)) return true;
  if (exact || entry.empty() || !name.starts_with(entry)) return false;
  const bool splits_number = is_digit(entry.back()) && is_digit(name[entry.size()]);
  return !splits_number && std::ranges::count(present, entry) == 0;
}

bool allows(Entries filter, const std::string& name, Entries present) {
  return decide(filter, [&](const std::string& entry) { return matches(entry, name, present); });
}

bool matches_port(std::string_view entry, const std::string& place, Entries devices) {
  if (!matches(entry.substr(0, entry.find(':')), place.substr(0, place.find(':')), devices)) {
    return false;
  }
  if (port_of(entry).empty()) return true;
  // Excluding one port leaves the device's other ports.
  return port_of(place).empty() ? !excludes(entry) : port_of(entry) == port_of(place);
}

bool allows_port(Entries filter, const std::string& place, Entries devices) {
  return decide(filter,
                [&](const std::string& entry) { return matches_port(entry, place, devices); });
}

}  // namespace convoke::name_filter
