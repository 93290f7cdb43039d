// The reports for programs. Only json.cpp includes the JSON library, which is slow to compile.
#pragma once

#include <string>

namespace convoke::tool {

struct BenchReport;
struct InfoReport;

std::string to_json(const BenchReport& report);
std::string to_json(const InfoReport& report);

}  // namespace convoke::tool
