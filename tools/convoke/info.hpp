// `convoke info`: what the library sees on this machine.
#pragma once

#include <string>
#include <vector>

#include "base/device_report.hpp"
#include "rehearsal.hpp"
#include "settings/settings.hpp"

namespace convoke::tool {

struct TransportReport {
  std::string name;
  std::string problem;  // empty if it works
};

// The devices of one kind: "verbs", "fabric" or "gpus".
struct DeviceList {
  std::string name;
  std::vector<DeviceReport> devices;
  std::string problem;  // why there are none
};

struct InfoReport {
  std::string version;
  std::string simd_target;
  std::vector<TransportReport> transports;
  std::vector<DeviceList> devices;
  std::vector<SettingReport> settings;
  JobReport job;
};

// Returns the exit status, which is 1 if a job would fail to start.
int info(bool json);

}  // namespace convoke::tool
