#pragma once

#include "probe/survey.hpp"

namespace convoke::tool::probe {

// Each rank has a core of its own. Links carry 100 Gbit/s inside a host, and 10 between hosts.
inline Survey healthy(int hosts, int ranks_each) {
  Survey survey;
  for (int rank = 0; rank < hosts * ranks_each; ++rank) {
    const int host = rank / ranks_each;
    const std::string name = "Node-" + std::to_string(host);
    survey.ranks.push_back({.host = host, .host_name = name, .kernel = name, .cores = {rank}});
  }
  for (int a = 0; a < hosts * ranks_each; ++a) {
    for (int b = a + 1; b < hosts * ranks_each; ++b) {
      survey.links.push_back(a / ranks_each == b / ranks_each
                                 ? Link{{a, b}, CONVOKE_TRANSPORT_SHM, 0.3, 100e9, 100e9}
                                 : Link{{a, b}, CONVOKE_TRANSPORT_TCP, 15, 10e9, 10e9});
    }
  }
  return survey;
}

inline Link& link(Survey& survey, int a, int b) {
  return *std::ranges::find(survey.links, Pair{a, b}, &Link::ranks);
}

}  // namespace convoke::tool::probe
