#include "memory/cuda/report.hpp"

#include "base/error.hpp"
#include "memory/cuda/gpu.hpp"

namespace convoke::cuda {
namespace {

std::string describe_ipc(Gpu& gpu) {
  const Result result = gpu.lease(true, 1, false)->ipc_result;
  return result == kSuccess ? "yes" : "no: " + describe(result);
}

std::string describe_rdma(const DeviceFacts& facts) {
  if (!facts.has_rdma) return "no: the GPU has no GPUDirect RDMA";
  return facts.has_dma_buf ? "dma-buf, or else nvidia-peermem"
                           : "nvidia-peermem: it has no dma-buf";
}

DeviceReport report_on(int ordinal) {
  DeviceReport report{text("GPU {}", ordinal)};
  try {
    const DeviceFacts facts(ordinal);
    report.facts = {{"model", facts.name},
                    {"pci_address", facts.pci_address},
                    {"compute_capability", facts.capability},
                    {"driver", describe_version(driver().version)},
                    {"gpudirect", describe_rdma(facts)}};
    report.facts.emplace_back("ipc", describe_ipc(Gpu::of(primary_context(ordinal))));
  } catch (const Error& error) {
    report.problem = error.message;
  }
  return report;
}

}  // namespace

std::vector<DeviceReport> report_gpus() {
  start_driver();
  int count = 0;
  check(driver().device_count(&count), "count the GPUs");
  std::vector<DeviceReport> reports;
  reports.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) reports.push_back(report_on(ordinal));
  return reports;
}

}  // namespace convoke::cuda
