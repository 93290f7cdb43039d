#include <algorithm>

#include "base/text.hpp"
#include "display/words.hpp"
#include "plan/plan.hpp"

namespace convoke::tool {
namespace {

std::string in_words(std::string name) {
  std::ranges::replace(name, '_', ' ');
  return name.starts_with("numa") ? name.replace(0, 4, "NUMA") : name;
}

// ": 8 ranks x 4 hosts x 2 racks", or ", in a torus of 3x3". Each tier gives its widest group, so
// the product exceeds the number of ranks if groups differ.
std::string describe_tiers(const PlanReport& report) {
  std::string tiers;
  std::string torus;
  int64_t places = 1;
  for (const auto& [members, widest] : report.tiers) {
    if (members == "torus_patch") return ", in a part of a torus";
    if (members == "torus_ring") torus = text("{}{}{}", widest, torus.empty() ? "" : "x", torus);
    tiers += text("{}{} {}", tiers.empty() ? "" : " x ", widest, in_words(members));
    places *= widest;
  }
  if (!torus.empty()) return text(", in a torus of {}", torus);
  if (report.tiers.size() < 2) return "";
  return text("{}{}", places == report.ranks ? ": " : ", spread unevenly: at most ", tiers);
}

std::string row(auto algorithm, auto time, auto fixed, auto remark) {
  return text("  {:<20}{:>10}{:>10}   {}\n", algorithm, time, fixed, remark);
}

}  // namespace

std::string to_text(const PlanReport& report) {
  std::string output = text("{} on {}{}\n\n", counted(report.ranks, "rank"),
                            counted(report.hosts, "host"), describe_tiers(report));

  const PlanReport::Candidate& chosen = report.candidates.front();
  output += text("{} of {} uses {}, in tiles of {}, and takes about {}.\n", report.collective,
                 in_bytes(report.bytes), chosen.algorithm, in_bytes(report.tile_bytes),
                 in_time(chosen.microseconds));
  output +=
      text("The busiest rank sends {} in {} message{}.\nWhy: {}.\n\n", in_bytes(report.sent.bytes),
           report.sent.messages, report.sent.messages == 1 ? "" : "s", report.reason);

  output += row("algorithm", "predicted", "fixed", "limited by");
  for (const PlanReport::Candidate& candidate : report.candidates) {
    const bool is_out = !candidate.objection.empty() && &candidate != &chosen;
    output += is_out
                  ? row(candidate.algorithm, "-", "-", text("(not used: {})", candidate.objection))
                  : row(candidate.algorithm, in_time(candidate.microseconds),
                        in_time(candidate.fixed_microseconds), in_words(candidate.limited_by));
  }

  output += "\nBy size:\n";
  for (const auto& [most_bytes, algorithm] : report.ranges) {
    const char* rest = report.ranges.size() == 1 ? "any" : "above";
    output += text("  {:<20}{}\n", most_bytes ? text("up to {}", in_bytes(*most_bytes)) : rest,
                   algorithm);
  }
  return output;
}

}  // namespace convoke::tool
