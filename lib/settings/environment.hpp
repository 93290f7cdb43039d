#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "settings/settings.hpp"

namespace convoke {

// A copy of the process's variables, or a test's stand-in for them.
struct Environment {
  static Environment of_this_process();

  // Empty if the variable is unset or blank.
  std::string_view get(std::string_view name) const;
  bool has(std::string_view name) const { return !get(name).empty(); }

  std::map<std::string, std::string, std::less<>> variables;
};

Settings load_settings(const Overrides& overrides, const Environment& environment);
std::vector<SettingReport> report_settings(const Environment& environment);

}  // namespace convoke
