// Groups hosts into sites by their round trips, and describes the links between sites.
#pragma once

#include <map>
#include <vector>

#include "probe/survey.hpp"
#include "topology/cluster_file.hpp"

namespace convoke::tool::probe {

struct RoundTrip {
  Pair hosts;
  double microseconds = 0;
};

// For each host, the lowest host of its site. Of several round trips for a pair, the quickest
// counts.
std::vector<int> group_hosts(int hosts, std::vector<RoundTrip> round_trips);

// Fills in the sites' names and each rank's site. A host that the file puts in a site stays there.
void find_sites(Survey& survey, const std::vector<Link>& pings, const ClusterFile& file);

// Only a few pairs of ranks are measured between two sites. This adds an estimate for each other
// pair of `ranks`, from the ping between its hosts and the bandwidth between its sites.
void estimate_links_between_sites(Survey& survey, const std::vector<int>& ranks,
                                  const std::vector<Link>& pings);

// The best that was measured between two sites, so that a slow host does not count.
struct SiteLink {
  double bits_per_second = 0;  // in the slower direction
  double microseconds = 0;     // one way
};

std::map<Pair, SiteLink> links_between_sites(const Survey& survey);

std::vector<std::string> host_names_in(const Survey& survey, int site);

}  // namespace convoke::tool::probe
