#include <nlohmann/json.hpp>

#include "convoke.h"
#include "plan/plan.hpp"

namespace convoke::tool {

std::string to_json(const PlanReport& report) {
  using Json = nlohmann::ordered_json;
  // It rises when a field goes or changes its meaning, but not when one is added.
  constexpr int kFormatVersion = 1;

  Json tiers = Json::array();
  for (const auto& [members, widest] : report.tiers) {
    tiers.push_back({{"members", members}, {"widest", widest}});
  }
  Json candidates = Json::array();
  for (const PlanReport::Candidate& candidate : report.candidates) {
    candidates.push_back(
        {{"algorithm", candidate.algorithm},
         {"predicted_us", candidate.microseconds},
         {"fixed_us", candidate.fixed_microseconds},
         {"limited_by", candidate.limited_by},
         {"objection", candidate.objection.empty() ? Json() : Json(candidate.objection)}});
  }
  Json ranges = Json::array();
  for (const auto& [most_bytes, algorithm] : report.ranges) {
    ranges.push_back(
        {{"most_bytes", most_bytes ? Json(*most_bytes) : Json()}, {"algorithm", algorithm}});
  }
  const Json plan = {{"format_version", kFormatVersion},
                     {"version", convoke_version_string()},
                     {"ranks", report.ranks},
                     {"hosts", report.hosts},
                     {"tiers", tiers},
                     {"collective", report.collective},
                     {"bytes", report.bytes},
                     {"algorithm", report.candidates.front().algorithm},
                     {"predicted_us", report.candidates.front().microseconds},
                     {"tile_bytes", report.tile_bytes},
                     {"window_tiles", report.window_tiles},
                     {"messages", report.sent.messages},
                     {"bytes_sent", report.sent.bytes},
                     {"reason", report.reason},
                     {"candidates", candidates},
                     {"ranges", ranges}};
  return plan.dump(2) + '\n';
}

}  // namespace convoke::tool
