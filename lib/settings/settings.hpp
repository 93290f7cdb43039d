// Every setting of one rank, parsed and checked.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"
#include "network/join_options.hpp"
#include "network/rdma_options.hpp"

namespace convoke {

struct Settings {
  JoinOptions join;
  std::string given_job;          // CONVOKE_JOB; without it, `join` may have the launcher's name
  bool transports_named = false;  // CONVOKE_TRANSPORTS asks for them by name
  RdmaOptions rdma;
  bool exact = false;
  std::string algorithm;  // one of algorithm_names(), or empty
  std::string topology_file;
  std::string trace_file;
  std::optional<convoke_log_level> log_level;
};

// What convoke_comm_config gives, which wins over the environment.
struct Overrides {
  std::optional<int> rank;
  std::optional<int> size;
  std::shared_ptr<const StoreAddress> store;
  std::vector<std::pair<std::string, std::string>> settings;
};

// Reads CONVOKE_* and the launchers' variables. Throws an Error that names a bad setting and what
// it accepts, and warns once about each unknown CONVOKE_* variable.
Settings load_settings(const Overrides& overrides);

// One row of `convoke info` and of the settings page.
struct SettingReport {
  std::string name;
  std::string meaning;
  std::string accepts;
  std::string default_value;
  std::string value;    // as set in the environment, with secrets hidden; empty if unset
  std::string problem;  // why that value is refused, or empty
};

std::vector<SettingReport> report_settings();

}  // namespace convoke
