// Lists that choose network interfaces or RDMA devices by name, in the syntax that NCCL's users
// know.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace convoke::name_filter {

// Each entry is a name, a prefix or a shell pattern. After "^" it excludes, and after "=" it is no
// prefix. A filter that only excludes allows everything else.
using Entries = std::span<const std::string>;

// A "^" or "=" at the start of the list applies to every item, so "^a,b" gives {"^a", "^b"}.
// Gives nothing for a malformed list, and throws an Error for one that could mean two things.
std::optional<std::vector<std::string>> parse(std::string_view list);

inline bool excludes(std::string_view entry) { return entry.starts_with('^'); }

// `present` has all the names on this host. An entry that equals one of them is not used as a
// prefix. Nor may a prefix end inside a number, so "eth1" never means eth10.
bool matches(std::string_view entry, const std::string& name, Entries present);

bool allows(Entries filter, const std::string& name, Entries present);

// As `matches` and `allows`, where an entry may end in ":port". `place` is "device:port", or a
// device alone, which stands for any of its ports.
bool matches_port(std::string_view entry, const std::string& place, Entries devices);
bool allows_port(Entries filter, const std::string& place, Entries devices);

}  // namespace convoke::name_filter
