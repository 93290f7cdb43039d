#include "base/host_list.hpp"

#include <optional>

#include "base/error.hpp"
#include "fuzz/support.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr uint64_t kQuickToExpand = 1000;
  std::optional<convoke::HostList> list;
  try {
    list.emplace(fuzz::as_text(data, size));
  } catch (const convoke::Error&) {
    return 0;
  }
  if (list->size() > kQuickToExpand) return 0;
  const std::vector<std::string> hosts = list->expand();
  fuzz::require(hosts.size() == list->size(), "the size counts the hosts");
  fuzz::require(hosts.front() == list->first(), "the first host comes first");
  return 0;
}
