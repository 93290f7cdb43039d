// What the measurements mean.
#pragma once

#include "probe/survey.hpp"
#include "topology/cluster_file.hpp"

namespace convoke::tool::probe {

// Fills in the slow links and hosts. A link is slow below `threshold` times the typical bandwidth
// of links like it, or as far above their latency.
void judge(Survey& survey, double threshold);

// The typical link between hosts, and the slow ones as exceptions.
ClusterFile to_cluster_file(const Survey& survey);

}  // namespace convoke::tool::probe
