#pragma once

#include <string_view>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "rendezvous/stores/address.hpp"
#include "settings/environment.hpp"
#include "support/catch.hpp"

namespace convoke::test {

// From "A=1 B=2".
inline Environment environment_of(std::string_view variables) {
  Environment environment;
  for (const std::string_view variable : parse::split(variables, ' ')) {
    const size_t equals = variable.find('=');
    if (equals == std::string_view::npos) continue;
    environment.variables[std::string(variable.substr(0, equals))] = variable.substr(equals + 1);
  }
  return environment;
}

inline Settings load(std::string_view variables, const Overrides& overrides = {}) {
  return load_settings(overrides, environment_of(variables));
}

}  // namespace convoke::test
