// Puts a survey's results into a cluster file, which its owner may have added to.
#pragma once

#include <string>

#include "probe/survey.hpp"
#include "topology/cluster_file.hpp"

namespace convoke::tool::probe {

// An empty text stands for a new file. These throw an Error that names `path` if the old text is
// invalid.
ClusterFile old_cluster(const std::string& old_text, const std::string& path);

// Changes only the values that `updated` (cluster_update.hpp) changes, and keeps comments and
// layout.
std::string updated_text(const std::string& old_text, const std::string& path,
                         const Survey& survey);

}  // namespace convoke::tool::probe
