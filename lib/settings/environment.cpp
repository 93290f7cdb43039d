#include "settings/environment.hpp"

#include <unistd.h>

#include "base/parse.hpp"

namespace convoke {

Environment Environment::of_this_process() {
  Environment environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const size_t equals = variable.find('=');
    if (equals == std::string_view::npos) continue;
    environment.variables.emplace(variable.substr(0, equals), variable.substr(equals + 1));
  }
  return environment;
}

std::string_view Environment::get(std::string_view name) const {
  const auto found = variables.find(name);
  if (found == variables.end() || parse::trim(found->second).empty()) return "";
  return found->second;
}

}  // namespace convoke
