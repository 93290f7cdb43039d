// A survey's results as text, as a picture and as JSON.
#pragma once

#include <string>

#include "display/picture.hpp"
#include "probe/survey.hpp"

namespace convoke::tool::probe {

// It needs no measurement, so it can be shown before a fault in the setup stalls one.
std::string describe_setup(const Survey& survey);
std::string describe_warning(const Warning& warning);
std::string describe_links(const Survey& survey);

Picture heat_map(const Survey& survey);

std::string to_json(const Survey& survey);

}  // namespace convoke::tool::probe
