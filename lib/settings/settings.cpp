#include "settings/settings.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/parse.hpp"
#include "rendezvous/stores/address.hpp"
#include "settings/environment.hpp"
#include "settings/job_place.hpp"
#include "settings/table.hpp"

namespace convoke {
namespace {

constexpr std::string_view kPrefix = "CONVOKE_";

// "peer_timeout", for any spelling of CONVOKE_PEER_TIMEOUT.
std::string short_name(std::string_view name) {
  std::string lower = parse::lower_case(parse::trim(name));
  if (lower.starts_with(parse::lower_case(kPrefix))) lower.erase(0, kPrefix.size());
  return lower;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == b[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

const Setting& nearest_setting(std::string_view name) {
  const std::string wanted = short_name(parse::printable(name));
  return *std::ranges::min_element(all_settings(), {}, [&](const Setting& setting) {
    return edit_distance(wanted, short_name(setting.name));
  });
}

std::string accepted_by(const Setting& setting) {
  std::string accepts(setting.accepts);
  if (setting.choices == nullptr) return accepts;
  for (const std::string_view choice : setting.choices()) accepts += text(", {}", choice);
  return accepts;
}

std::string shown(const Setting& setting, std::string_view value) {
  if (value.empty()) return "";
  if (setting.privacy == Setting::Privacy::secret) return "(hidden)";
  if (setting.privacy == Setting::Privacy::credentials) return hide_credentials(value);
  return parse::printable(value);
}

void apply(const Setting& setting, std::string_view value, SettingsDraft& draft) {
  if (setting.privacy != Setting::Privacy::secret) value = parse::unquote(value);
  if (value.empty()) return;
  try {
    if (setting.apply(value, draft)) return;
  } catch (const Error& error) {
    fail(error.status, "{}: {}", setting.name, error.message);
  }
  refuse("{} is \"{}\", but it accepts {}", setting.name, shown(setting, value),
         accepted_by(setting));
}

// The config's values by setting. Its own fields win over its list, and later entries over earlier.
std::map<std::string_view, std::string> configured_values(const Overrides& overrides) {
  std::map<std::string_view, std::string> values;
  for (const auto& [name, value] : overrides.settings) {
    const Setting& setting = nearest_setting(name);
    if (short_name(name) != short_name(setting.name)) {
      refuse("\"{}\" is no setting: the nearest is {}", parse::printable(name), setting.name);
    }
    if (!parse::unquote(value).empty()) values[setting.name] = value;
  }
  if (overrides.rank) values["CONVOKE_RANK"] = std::to_string(*overrides.rank);
  if (overrides.size) values["CONVOKE_SIZE"] = std::to_string(*overrides.size);
  if (overrides.store) values["CONVOKE_STORE"] = "";
  return values;
}

bool first_mention_of(const std::string& name) {
  struct Mentions {
    std::mutex mutex;
    std::set<std::string> names;
  };
  static Mentions& mentions = *new Mentions;  // never destroyed, since threads may outlive `main`
  const std::lock_guard lock(mentions.mutex);
  return mentions.names.insert(name).second;
}

void warn_of_unknown_variables(const Environment& environment) {
  for (const auto& [name, value] : environment.variables) {
    if (!name.starts_with(kPrefix) ||
        std::ranges::count(all_settings(), name, &Setting::name) > 0) {
      continue;
    }
    if (first_mention_of(name)) {
      log(CONVOKE_LOG_WARNING, "{} is no setting and is ignored: the nearest is {}",
          parse::printable(name), nearest_setting(name).name);
    }
  }
}

// The XDG specification says to ignore relative paths. HOME is missing under `srun --export=NONE`
// and in many services, where ~ still means the account's home.
std::string own_secret_file(const Environment& environment) {
  const std::string_view config = parse::unquote(environment.get("XDG_CONFIG_HOME"));
  if (config.starts_with('/')) return text("{}/convoke/secret", config);
  std::string home(parse::unquote(environment.get("HOME")));
  if (!home.starts_with('/')) home = environment.account_home();
  return home.starts_with('/') ? home + "/.config/convoke/secret" : "";
}

}  // namespace

Settings load_settings(const Overrides& overrides, const Environment& environment) {
  const auto configured = configured_values(overrides);
  SettingsDraft draft;
  draft.join.store = overrides.store;
  for (const Setting& setting : all_settings()) {
    const auto found = configured.find(setting.name);
    apply(setting, found != configured.end() ? found->second : environment.get(setting.name),
          draft);
  }
  // The warnings come before the launcher's errors, which a misspelt name may well explain.
  if (draft.log_level) set_stderr_log_level(*draft.log_level);
  warn_of_unknown_variables(environment);
  // Only the Python package's stand-in for Gloo puts this setting in a config.
  if (configured.contains("CONVOKE_REPLACE_GLOO") && first_mention_of("CONVOKE_REPLACE_GLOO")) {
    log(CONVOKE_LOG_INFO, "Convoke is serving in Gloo's place, as CONVOKE_REPLACE_GLOO asks");
  }
  // The environment's local size counts its own job's ranks, not those of a group of another size.
  if (!configured.contains("CONVOKE_LOCAL_SIZE") && environment.has("CONVOKE_SIZE") &&
      environment.number("CONVOKE_SIZE") != draft.size) {
    draft.local_size.reset();
  }
  if (draft.size && !configured.contains("CONVOKE_SIZE")) {
    draft.join.launch.size_source = "CONVOKE_SIZE";
  }
  // A config wins over the environment, also where they give the secret in different ways.
  if (draft.join.secret_file_is_named && configured.contains("CONVOKE_SECRET_FILE") &&
      !configured.contains("CONVOKE_SECRET")) {
    draft.join.secret.clear();
  }
  if (!draft.join.secret_file_is_named) draft.join.secret_file = own_secret_file(environment);
  place_in_job(environment, draft);
  return static_cast<Settings&&>(draft);
}

std::vector<SettingReport> report_settings(const Environment& environment) {
  std::vector<SettingReport> reports;
  for (const Setting& setting : all_settings()) {
    const std::string_view value = environment.get(setting.name);
    reports.push_back({.name = std::string(setting.name),
                       .meaning = std::string(setting.meaning),
                       .accepts = accepted_by(setting),
                       .default_value = std::string(setting.default_value),
                       .value = shown(setting, value)});
    try {
      SettingsDraft draft;
      apply(setting, value, draft);
    } catch (const Error& error) {
      reports.back().problem = error.message;
    }
  }
  return reports;
}

Settings load_settings(const Overrides& overrides) {
  return load_settings(overrides, Environment::of_this_process());
}

std::vector<SettingReport> report_settings() {
  return report_settings(Environment::of_this_process());
}

}  // namespace convoke
