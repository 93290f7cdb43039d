// Decides which links, hosts and interfaces are slow.
#pragma once

#include <optional>

#include "probe/survey.hpp"

namespace convoke::tool::probe {

// Fills in the slow links, hosts and interfaces. A link is slow below `threshold` times the typical
// bandwidth of links like it, or above their typical latency divided by `threshold`. Links between
// sites are not judged.
void judge(Survey& survey, double threshold);

// Whether a slow interface of either rank's host lies between them.
bool has_slow_interface(const Survey& survey, Pair ranks);

// The directions in which the host's links to others are slow.
Directions slow_directions(const Survey& survey, int host);

// Whether the cluster needs repair. Warnings about how the probe itself was started do not count.
bool has_fault(const Survey& survey);

// The part of a core's time that the cipher takes at the link's rate, at its slower end.
double cipher_share(const Survey& survey, const Link& link);

// Whether the pair would be clearly quicker in plain text.
bool is_limited_by_cipher(const Survey& survey, const Link& link);

struct Typical {
  double bits_per_second = 0;
  double microseconds = 0;
};

// Of the links within a site, in the slowest site. Nothing if no site has two hosts.
std::optional<Typical> typical_between_hosts(const Survey& survey);

}  // namespace convoke::tool::probe
