// The benchmark's report for people, in the columns of nccl-tests.
#pragma once

#include <string>

#include "bench/bench.hpp"

namespace convoke::tool {

std::string table_header(const BenchReport& report);
std::string table_row(const BenchReport& report, const BenchRow& row);
std::string table_footer(const BenchReport& report);

}  // namespace convoke::tool
