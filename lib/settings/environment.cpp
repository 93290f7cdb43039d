#include "settings/environment.hpp"

#include <pwd.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "os/ancestry.hpp"

namespace convoke {
namespace {

void add_variable(Environment& environment, std::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) return;
  environment.variables.emplace(assignment.substr(0, equals), assignment.substr(equals + 1));
}

std::vector<Environment> ancestry_of_this_process() {
  std::vector<Environment> ancestry;
  for (const std::string& assignments : os::ancestors_variables()) {
    Environment& environment = ancestry.emplace_back();
    for (const std::string_view assignment : parse::split(assignments, '\0')) {
      add_variable(environment, assignment);
    }
  }
  return ancestry;
}

std::string home_of_this_account() {
  std::vector<char> strings(16 << 10);
  passwd account{};
  passwd* found = nullptr;
  ::getpwuid_r(::geteuid(), &account, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

}  // namespace

Environment Environment::of_this_process() {
  Environment environment{.ancestry = ancestry_of_this_process,
                          .commands = os::ancestors_commands,
                          .account_home = home_of_this_account};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    add_variable(environment, *entry);
  }
  return environment;
}

std::string_view Environment::get(std::string_view name) const {
  const auto found = variables.find(name);
  if (found == variables.end() || parse::unquote(found->second).empty()) return "";
  return found->second;
}

std::optional<uint64_t> Environment::number(std::string_view name) const {
  return parse::number(parse::unquote(get(name)), 0, UINT64_MAX);
}

std::optional<int> Environment::checked_number(std::string_view name, int least, int most) const {
  if (!has(name)) return std::nullopt;
  const auto value = parse::number(parse::unquote(get(name)), least, most);
  if (!value) {
    refuse("{} is \"{}\", but it must be a number from {} to {}", name, parse::printable(get(name)),
           least, most);
  }
  return static_cast<int>(*value);
}

}  // namespace convoke
