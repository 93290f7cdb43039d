// The input is lines of NAME=VALUE: an environment, with a config's settings after a "+".
#include "base/error.hpp"
#include "base/log.hpp"
#include "base/parse.hpp"
#include "fuzz/support.hpp"
#include "rendezvous/stores/address.hpp"
#include "settings/environment.hpp"

using namespace convoke;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  set_log_callback([](void*, convoke_log_level, const char*) {}, nullptr, CONVOKE_LOG_OFF);
  Environment environment;
  Overrides overrides;
  for (const std::string_view line : parse::split(fuzz::as_text(data, size), '\n')) {
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos) continue;
    if (line.starts_with('+')) {
      overrides.settings.emplace_back(line.substr(1, equals - 1), line.substr(equals + 1));
    } else {
      environment.variables.emplace(line.substr(0, equals), line.substr(equals + 1));
    }
  }

  try {
    const JoinOptions join = load_settings(overrides, environment).join;
    fuzz::require(0 <= join.rank && join.rank < join.size, "the rank lies within the size");
    fuzz::require(join.size == 1 || join.store, "several ranks have a store");
    fuzz::require(join.timeout.count() > 0 && join.peer_timeout.count() > 0, "times are positive");
    fuzz::require(join.ports.first <= join.ports.last, "the ports are in order");
    if (!overrides.settings.empty()) return 0;
    for (const SettingReport& report : report_settings(environment)) {
      fuzz::require(report.problem.empty(), "the report finds no fault with accepted settings");
    }
  } catch (const Error& error) {
    fuzz::require(error.message.find('\n') == std::string::npos, "a message is one line");
  }
  return 0;
}
