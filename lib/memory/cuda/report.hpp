#pragma once

#include <vector>

#include "base/device_report.hpp"

namespace convoke::cuda {

// This machine's GPUs, for `convoke info`. It starts the driver, and throws if there is none.
std::vector<DeviceReport> report_gpus();

}  // namespace convoke::cuda
