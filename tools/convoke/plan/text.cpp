#include <algorithm>

#include "base/text.hpp"
#include "plan/plan.hpp"

namespace convoke::tool {
namespace {

// Three figures or so, in the largest unit that leaves a whole number.
std::string in_units(double value, double step, std::initializer_list<const char*> units) {
  const char* const* unit = units.begin();
  for (; value >= step && unit + 1 != units.end(); ++unit) value /= step;
  return value < 100 ? text("{:.3g} {}", value, *unit) : text("{:.0f} {}", value, *unit);
}

std::string as_size(uint64_t bytes) {
  return in_units(static_cast<double>(bytes), 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string as_time(double microseconds) { return in_units(microseconds, 1000, {"us", "ms", "s"}); }

std::string in_words(std::string name) {
  std::ranges::replace(name, '_', ' ');
  return name.starts_with("numa") ? name.replace(0, 4, "NUMA") : name;
}

// ": 8 ranks x 4 hosts x 2 racks", or ", in a torus of 3x3".
std::string describe_tiers(const PlanReport& report) {
  std::string tiers;
  std::string torus;
  for (const auto& [members, widest] : report.tiers) {
    if (members == "torus_patch") return ", in a part of a torus";
    if (members == "torus_ring") torus = text("{}{}{}", widest, torus.empty() ? "" : "x", torus);
    tiers += text("{}{} {}", tiers.empty() ? ": " : " x ", widest, in_words(members));
  }
  if (!torus.empty()) return text(", in a torus of {}", torus);
  return report.tiers.size() > 1 ? tiers : "";
}

std::string row(auto algorithm, auto time, auto fixed, auto remark) {
  return text("  {:<20}{:>10}{:>10}   {}\n", algorithm, time, fixed, remark);
}

}  // namespace

std::string to_text(const PlanReport& report) {
  std::string output =
      text("{} rank{} on {} host{}{}\n\n", report.ranks, report.ranks == 1 ? "" : "s", report.hosts,
           report.hosts == 1 ? "" : "s", describe_tiers(report));

  const PlanReport::Candidate& chosen = report.candidates.front();
  output += text("{} of {} uses {}, in tiles of {}, and takes about {}.\nWhy: {}.\n\n",
                 report.collective, as_size(report.bytes), chosen.algorithm,
                 as_size(report.tile_bytes), as_time(chosen.microseconds), report.reason);

  output += row("algorithm", "predicted", "fixed", "limited by");
  for (const PlanReport::Candidate& candidate : report.candidates) {
    const bool is_out = !candidate.objection.empty() && &candidate != &chosen;
    output += is_out
                  ? row(candidate.algorithm, "-", "-", text("(not used: {})", candidate.objection))
                  : row(candidate.algorithm, as_time(candidate.microseconds),
                        as_time(candidate.fixed_microseconds), in_words(candidate.limited_by));
  }

  output += "\nBy size:\n";
  for (const auto& [most_bytes, algorithm] : report.ranges) {
    const char* rest = report.ranges.size() == 1 ? "any" : "above";
    output +=
        text("  {:<20}{}\n", most_bytes ? text("up to {}", as_size(*most_bytes)) : rest, algorithm);
  }
  return output;
}

}  // namespace convoke::tool
