// What a survey changes in a cluster file.
#pragma once

#include <optional>
#include <string>

#include "probe/survey.hpp"
#include "topology/cluster_file.hpp"

namespace convoke::tool::probe {

// The file, with what the survey has measured: its hosts and sites, the typical link within a site,
// the slow ones as exceptions, and the link between sites. New hosts, sites and pairs come after
// the old. Refuses a new host whose place in the file's racks, sites or torus cannot be known.
ClusterFile updated(ClusterFile cluster, const Survey& survey);

// Why `updated` has to leave out the sites that the survey found, if it does.
std::optional<std::string> obstacle_to_sites(ClusterFile cluster, const Survey& survey);

}  // namespace convoke::tool::probe
