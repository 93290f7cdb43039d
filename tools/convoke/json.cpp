#include "json.hpp"

#include <nlohmann/json.hpp>

#include "bench/bench.hpp"
#include "info.hpp"

namespace convoke::tool {
namespace {

using Json = nlohmann::ordered_json;

// It rises when a field goes or changes its meaning, but not when one is added.
constexpr int kFormatVersion = 1;

Json or_null(const std::string& value) { return value.empty() ? Json() : Json(value); }

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::optional<Measurement>& result) {
  if (!result) return nullptr;
  return {{"time_us", result->microseconds},
          {"algbw_gb_per_s", result->algorithm_bandwidth},
          {"busbw_gb_per_s", result->bus_bandwidth},
          {"iterations", result->iterations},
          {"wrong", result->wrong}};
}

Json json_of(const DeviceList& list) {
  Json found = Json::array();
  for (const DeviceReport& device : list.devices) {
    Json facts = Json::object();
    for (const auto& [name, value] : device.facts) facts[name] = value;
    found.push_back({{"name", device.name},
                     {"usable", device.problem.empty()},
                     {"problem", or_null(device.problem)},
                     {"facts", facts}});
  }
  return {{"found", found}, {"problem", or_null(list.problem)}};
}

// The environment need not hold UTF-8.
std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string to_json(const BenchReport& report) {
  Json results = Json::array();
  for (const BenchRow& row : report.rows) {
    results.push_back({{"bytes", row.bytes},
                       {"count", row.count},
                       {"out_of_place", or_null(row.out_of_place)},
                       {"in_place", or_null(row.in_place)}});
  }
  return dump({{"format_version", kFormatVersion},
               {"version", convoke_version_string()},
               {"collective", report.collective},
               {"type", report.type},
               {"op", or_null(report.op)},
               {"root", or_null(report.root)},
               {"memory", report.memory},
               {"ranks", report.ranks},
               {"hosts", report.hosts},
               {"transports", report.transports},
               {"pairs_between_hosts", report.pairs_between_hosts},
               {"encrypted_pairs", report.encrypted_pairs},
               {"wrong", report.wrong},
               {"results", results}});
}

std::string to_json(const InfoReport& report) {
  Json transports;
  for (const auto& [name, problem] : report.transports) {
    transports[name] = {{"usable", problem.empty()}, {"problem", or_null(problem)}};
  }
  Json devices;
  for (const DeviceList& list : report.devices) devices[list.name] = json_of(list);
  const Json job = {{"launcher", or_null(report.job.launcher)},
                    {"rank", or_null(report.job.rank)},
                    {"size", or_null(report.job.size)},
                    {"size_source", or_null(report.job.size_source)},
                    {"store", or_null(report.job.store)},
                    {"name", or_null(report.job.name)},
                    {"has_secret", report.job.has_secret},
                    {"secret_source", or_null(report.job.secret_source)},
                    {"problem", or_null(report.job.problem)}};
  Json settings;
  for (const SettingReport& setting : report.settings) {
    settings[setting.name] = {{"value", or_null(setting.value)},
                              {"problem", or_null(setting.problem)},
                              {"default", setting.default_value},
                              {"accepts", setting.accepts},
                              {"meaning", setting.meaning}};
  }
  return dump({{"format_version", kFormatVersion},
               {"version", report.version},
               {"simd_target", report.simd_target},
               {"job", job},
               {"transports", transports},
               {"devices", devices},
               {"settings", settings}});
}

}  // namespace convoke::tool
