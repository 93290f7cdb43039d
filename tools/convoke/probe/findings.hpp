// The probe's conclusions, in words.
#pragma once

#include "probe/survey.hpp"

namespace convoke::tool::probe {

// Each is one line.
std::vector<std::string> findings(const Survey& survey);

}  // namespace convoke::tool::probe
