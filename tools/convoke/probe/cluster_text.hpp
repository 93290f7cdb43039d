// Puts a survey's results into a cluster file, which its owner may have added to.
#pragma once

#include <string>

#include "probe/survey.hpp"

namespace convoke::tool::probe {

// Rewrites only the values that `updated` changes. An empty text gives a new file. Throws an Error
// that names `path` if the old text has a fault.
std::string updated_text(const std::string& old_text, const std::string& path,
                         const Survey& survey);

}  // namespace convoke::tool::probe
