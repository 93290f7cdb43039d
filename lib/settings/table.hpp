// The one definition of each setting.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "settings/settings.hpp"

namespace convoke {

// Settings before the launcher has filled the gaps.
struct SettingsDraft : Settings {
  std::optional<int> rank;
  std::optional<int> size;
  std::optional<int> local_size;
};

struct Setting {
  enum class Privacy : uint8_t { none, credentials, secret };

  std::string_view name;
  std::string_view meaning;
  std::string_view accepts;
  std::string_view default_value;
  // Returns false for a value that `accepts` rules out, or throws an Error that says more.
  bool (*apply)(std::string_view value, SettingsDraft& draft);
  Privacy privacy = Privacy::none;
  std::span<const std::string_view> (*choices)() = nullptr;  // listed after `accepts`
};

std::span<const Setting> all_settings();

}  // namespace convoke
