// A dry run of starting a job on this host, for `convoke info`. It meets no peer and changes no
// file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "settings/settings.hpp"

namespace convoke::tool {

struct JobReport {
  std::string launcher;  // empty: none
  std::string name;      // empty: none
  std::optional<int> rank;
  std::optional<int> size;
  std::string size_source;
  std::string store;  // without credentials; empty: none
  bool has_secret = false;
  std::string secret_source;  // or why there is none
  std::string problem;        // why a rank could not start
};

// Also sets `problem` in each setting that is well formed but cannot work on this host.
JobReport rehearse_job(std::vector<SettingReport>& settings);

}  // namespace convoke::tool
