#include "bench/table.hpp"

#include "base/text.hpp"
#include "display/words.hpp"

namespace convoke::tool {
namespace {

std::string case_cells(auto size, auto count, auto type, auto op, auto root) {
  return text("{:>11} {:>11} {:>11} {:>6} {:>5}", size, count, type, op, root);
}

std::string result_cells(auto time, auto algorithm, auto bus, auto wrong) {
  return text(" {:>10} {:>7} {:>7} {:>7}", time, algorithm, bus, wrong);
}

std::string result_cells(const std::optional<Measurement>& result) {
  if (!result) return result_cells("N/A", "N/A", "N/A", "N/A");
  const auto decimal = [](double value) { return text("{:.2f}", value); };
  return result_cells(decimal(result->microseconds), decimal(result->algorithm_bandwidth),
                      decimal(result->bus_bandwidth), result->wrong);
}

double mean_bus_bandwidth(const BenchReport& report) {
  double sum = 0;
  int count = 0;
  for (const BenchRow& row : report.rows) {
    for (const auto& result : {row.out_of_place, row.in_place}) {
      if (!result) continue;
      sum += result->bus_bandwidth;
      ++count;
    }
  }
  return sum / count;
}

}  // namespace

std::string table_header(const BenchReport& report) {
  const std::string names = result_cells("time", "algbw", "busbw", "#wrong");
  const std::string units = result_cells("(us)", "(GB/s)", "(GB/s)", "");
  return text("# Convoke {}: {}{}, {} on {}\n#\n", convoke_version_string(), report.collective,
              report.memory == "host" ? "" : " in GPU memory", counted(report.ranks, "rank"),
              counted(report.hosts, "host")) +
         text("#{:>75}{:>33}\n", "out-of-place", "in-place") +
         text("#{0}{1}{1}\n", case_cells("size", "count", "type", "redop", "root"), names) +
         text("#{0}{1}{1}\n", case_cells("(B)", "(elements)", "", "", ""), units);
}

std::string table_row(const BenchReport& report, const BenchRow& row) {
  return text(" {}{}{}\n",
              case_cells(row.bytes, row.count, report.type, report.op.value_or("none"),
                         report.root.value_or(-1)),
              result_cells(row.out_of_place), result_cells(row.in_place));
}

std::string table_footer(const BenchReport& report) {
  std::string transports;
  for (const std::string& name : report.transports) transports += " " + name;
  return text("#\n# Transports        :{}\n", transports.empty() ? " none" : transports) +
         text("# Encrypted         : {} of {} between hosts\n", report.encrypted_pairs,
              counted(report.pairs_between_hosts, "pair")) +
         text("# Avg bus bandwidth : {:.2f} GB/s\n", mean_bus_bandwidth(report)) +
         text("# Wrong elements    : {} {}\n", report.wrong, report.wrong == 0 ? "OK" : "FAILED");
}

}  // namespace convoke::tool
