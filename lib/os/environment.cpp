#include "os/environment.hpp"

#include <unistd.h>

#include <cstdlib>
#include <list>
#include <mutex>
#include <string>
#include <vector>

namespace convoke::os {

void set_environment_default(std::string_view name, std::string_view value) {
  struct Copy {
    std::string setting;
    std::vector<char*> entries;
  };
  static auto& mutex = *new std::mutex;
  static auto& copies = *new std::list<Copy>;
  const std::lock_guard lock(mutex);
  if (std::getenv(std::string(name).c_str()) != nullptr) return;

  Copy& copy = copies.emplace_back();
  copy.setting.append(name).append("=").append(value);
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    copy.entries.push_back(*entry);
  }
  copy.entries.insert(copy.entries.end(), {copy.setting.data(), nullptr});
  environ = copy.entries.data();
}

}  // namespace convoke::os
