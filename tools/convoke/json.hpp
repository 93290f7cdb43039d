// The reports for programs. The JSON library is slow to compile, so keep it to files named
// json.cpp.
#pragma once

#include <string>

namespace convoke::tool {

struct BenchReport;
struct InfoReport;

std::string to_json(const BenchReport& report);
std::string to_json(const InfoReport& report);

}  // namespace convoke::tool
