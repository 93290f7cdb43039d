#include "info.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include "base/parse.hpp"
#include "base/types.hpp"
#include "comm.hpp"
#include "json.hpp"
#include "memory/vendor.hpp"
#include "print.hpp"
#include "random_token.hpp"
#include "reduce/kernels.hpp"
#include "transports/transports.hpp"

namespace convoke::tool {
namespace {

// One of two ranks that add up their numbers over the transport. Returns what went wrong, if any.
std::string probe_as(int rank, convoke_transport transport, const std::string& store) try {
  const std::string name(kTransportNames[transport]);
  const auto settings = std::to_array<convoke_setting>(
      {{"store", store.c_str()}, {"transports", name.c_str()}, {"timeout", "10s"}});
  const convoke_comm_config config{.struct_size = sizeof config,
                                   .flags = CONVOKE_CONFIG_RANK,
                                   .rank = rank,
                                   .size = 2,
                                   .settings = settings.data(),
                                   .setting_count = settings.size()};
  const Comm comm = create_comm(&config);

  int32_t sum = rank + 1;
  require(convoke_allreduce(comm.get(), &sum, &sum, 1, CONVOKE_INT32, CONVOKE_SUM, nullptr));
  convoke_peer_info peer = CONVOKE_PEER_INFO_INIT;
  require(convoke_comm_peer_info(comm.get(), 1 - rank, &peer));
  if (peer.transport != transport) return "another transport carried the data";
  return sum == 3 ? "" : "it gave a wrong sum";
} catch (...) {
  return current_error().message;
}

TransportReport probe(convoke_transport transport) {
  const std::string store = "local://" + random_token();
  std::string second_problem;
  std::thread second([&] { second_problem = probe_as(1, transport, store); });
  const std::string first_problem = probe_as(0, transport, store);
  second.join();
  return {std::string(kTransportNames[transport]),
          first_problem.empty() ? second_problem : first_problem};
}

DeviceList list_devices(std::string_view name, auto report) {
  DeviceList list{std::string(name)};
  try {
    list.devices = report();
  } catch (...) {
    list.problem = current_error().message;
  }
  return list;
}

// A bad setting has its own line in the report.
RdmaOptions rdma_options() try {
  return load_settings({.rank = 0, .size = 1}).rdma;
} catch (const Error&) {
  return {};
}

// Throws the last vendor's problem if none has a driver.
std::vector<DeviceReport> report_gpus() {
  std::vector<DeviceReport> reports;
  for (Vendor* vendor : all_vendors()) {
    try {
      const int count = vendor->start();
      for (int ordinal = 0; ordinal < count; ++ordinal)
        reports.push_back(vendor->report_on(ordinal));
    } catch (const Error&) {
      if (reports.empty() && vendor == all_vendors().back()) throw;
    }
  }
  return reports;
}

InfoReport gather_report() {
  InfoReport report{.version = convoke_version_string(),
                    .simd_target = std::string(simd_target()),
                    .settings = report_settings()};
  report.job = rehearse_job(report.settings);
  const RdmaOptions options = rdma_options();
  for (const convoke_transport kind : kRdmaTransports) {
    report.devices.push_back(
        list_devices(kTransportNames[kind], [&] { return rdma_kind(kind).report(options); }));
  }
  report.devices.push_back(list_devices("gpus", report_gpus));
  // The probes are about the machine, and must neither trip over a job's settings nor act on them.
  for (const SettingReport& setting : report.settings) ::unsetenv(setting.name.c_str());
  for (size_t transport = CONVOKE_TRANSPORT_SHM; transport < kTransportNames.size(); ++transport) {
    report.transports.push_back(probe(static_cast<convoke_transport>(transport)));
  }
  return report;
}

std::string describe(const SettingReport& setting) {
  std::string lines = text("  {}{}\n      {}\n      accepts: {}\n      default: {}\n", setting.name,
                           setting.value.empty() ? "" : " = " + setting.value, setting.meaning,
                           setting.accepts, setting.default_value);
  if (!setting.problem.empty()) lines += text("      REFUSED: {}\n", setting.problem);
  return lines;
}

std::string describe(const DeviceList& list) {
  std::string lines = text("  {}:", list.name);
  if (list.devices.empty()) lines += list.problem.empty() ? " none" : " none: " + list.problem;
  for (const auto& [name, facts, problem] : list.devices) {
    lines += "\n    " + name;
    for (const auto& [fact, value] : facts) lines += text("; {}: {}", fact, value);
    if (!problem.empty()) lines += "\n      not usable: " + problem;
  }
  return lines + '\n';
}

std::string describe(const JobReport& job) {
  if (!job.rank || !job.size) return text("  REFUSED: {}\n", job.problem);
  return text(
      "  launcher: {}\n  rank:     {}\n  size:     {}{}\n  store:    {}\n"
      "  name:     {}\n  secret:   {} {}\n",
      job.launcher.empty() ? "none" : job.launcher, *job.rank, *job.size,
      job.size_source.empty() ? "" : ", from " + job.size_source,
      job.store.empty() ? "none" : job.store,
      job.name.empty() ? "none" : parse::printable(job.name),
      job.has_secret ? "from" : "none, since", job.secret_source);
}

std::string describe(const InfoReport& report) {
  std::string lines = text("Convoke {}\nSIMD target: {}\n", report.version, report.simd_target);
  lines += "\nThe job that a program started like this would join:\n" + describe(report.job);
  lines += "\nTransports, as tried between two ranks on this machine:\n";
  for (const auto& [name, problem] : report.transports) {
    lines += text("  {:<7} {}\n", name, problem.empty() ? "usable" : "not usable: " + problem);
  }
  lines += "\nDevices:\n";
  for (const DeviceList& list : report.devices) lines += describe(list);
  lines += "\nSettings:\n";
  for (const SettingReport& setting : report.settings) lines += describe(setting);
  return lines;
}

}  // namespace

int info(bool json) {
  const InfoReport report = gather_report();
  print(json ? to_json(report) : describe(report));
  const auto is_bad = [](const SettingReport& setting) { return !setting.problem.empty(); };
  return !report.job.problem.empty() || std::ranges::any_of(report.settings, is_bad) ? 1 : 0;
}

}  // namespace convoke::tool
