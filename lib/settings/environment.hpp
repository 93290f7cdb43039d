#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "settings/settings.hpp"

namespace convoke {

// A copy of the process's variables, or a test's stand-in for them.
struct Environment {
  static Environment of_this_process();

  // Empty if the variable is unset or blank.
  std::string_view get(std::string_view name) const;
  bool has(std::string_view name) const { return !get(name).empty(); }

  // Nothing if the variable is unset or malformed.
  std::optional<uint64_t> number(std::string_view name) const;

  // Nothing if the variable is unset. Throws an Error that names it if it is malformed.
  std::optional<int> checked_number(std::string_view name, int least, int most) const;

  std::map<std::string, std::string, std::less<>> variables;

  // The variables that this process started with, then those of its parent, and so on.
  std::function<std::vector<Environment>()> ancestry = [] { return std::vector<Environment>(); };

  // The command lines of the same processes, as words that end in a null.
  std::function<std::vector<std::string>()> commands = [] { return std::vector<std::string>(); };

  // The user's home according to the system's accounts. Empty if there is no such account.
  std::function<std::string()> account_home = [] { return std::string(); };
};

Settings load_settings(const Overrides& overrides, const Environment& environment);
std::vector<SettingReport> report_settings(const Environment& environment);

}  // namespace convoke
