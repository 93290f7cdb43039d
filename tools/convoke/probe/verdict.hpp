// What the measurements mean.
#pragma once

#include "probe/survey.hpp"
#include "topology/cluster_file.hpp"

namespace convoke::tool::probe {

// Fills in the slow links and hosts. A link is slow below `threshold` times the typical bandwidth
// of links like it, or as far above their latency.
void judge(Survey& survey, double threshold);

// The file, with what the survey has measured: its hosts, the typical link between them, and the
// slow ones as exceptions. New hosts and pairs come after the old. Refuses a host that would need a
// place in the file's racks or torus.
ClusterFile updated(ClusterFile cluster, const Survey& survey);

}  // namespace convoke::tool::probe
