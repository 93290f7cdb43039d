#pragma once

#include <string>
#include <string_view>

namespace convoke {

// Turns comments, and commas that end a list or an object, into spaces. Every other byte keeps its
// line and column, and any fault is left for a parser to find.
std::string to_strict_json(std::string_view json);

// Just past the string whose opening quote is at `quote`.
size_t end_of_json_string(std::string_view json, size_t quote);

}  // namespace convoke
