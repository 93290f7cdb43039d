#include "os/ancestry.hpp"

#include "base/error.hpp"
#include "base/parse.hpp"
#include "base/read_file.hpp"

namespace convoke::os {
namespace {

std::vector<std::string> read_from_ancestors(std::string_view file) {
  constexpr size_t kMostAncestors = 64;
  std::vector<std::string> found;
  try {
    for (std::string pid = "self"; pid != "0" && found.size() < kMostAncestors;) {
      found.push_back(read_file(text("/proc/{}/{}", pid, file)));
      // "pid (name) state parent ...", where the name may hold anything.
      const std::string stat = read_file(text("/proc/{}/stat", pid));
      const auto fields = parse::items(std::string_view(stat).substr(stat.rfind(')') + 1));
      pid = fields.size() > 1 ? fields[1] : "0";
    }
  } catch (const Error&) {
    return found;  // it belongs to another user, or has ended
  }
  return found;
}

}  // namespace

std::vector<std::string> ancestors_variables() { return read_from_ancestors("environ"); }

std::vector<std::string> ancestors_commands() { return read_from_ancestors("cmdline"); }

}  // namespace convoke::os
