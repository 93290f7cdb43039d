#include "probe/rounds.hpp"

namespace convoke::tool::probe {
namespace {

// A round-robin tournament, by the circle method: one player stays put, and the others rotate.
std::vector<Round> tournament(int players) {
  const int turning = players + players % 2 - 1;
  std::vector<Round> rounds(players < 2 ? 0 : turning);
  for (int turn = 0; turn < std::ssize(rounds); ++turn) {
    if (turning < players) rounds[turn].push_back({turn, turning});
    for (int step = 1; step <= turning / 2; ++step) {
      rounds[turn].push_back(ordered((turn + step) % turning, (turn + turning - step) % turning));
    }
  }
  return rounds;
}

}  // namespace

std::vector<Round> plan_rounds(const std::vector<std::vector<int>>& ranks_of_host) {
  std::vector<Round> rounds;
  const auto add = [&rounds](size_t round, int a, int b) {
    if (round >= rounds.size()) rounds.resize(round + 1);
    rounds[round].push_back(ordered(a, b));
  };
  for (const std::vector<int>& ranks : ranks_of_host) {
    size_t round = 0;
    for (const Round& matches : tournament(ranks.size())) {
      for (const auto [a, b] : matches) add(round, ranks[a], ranks[b]);
      ++round;
    }
  }
  // Two hosts that meet measure their ranks' pairs one after another.
  for (const Round& matches : tournament(ranks_of_host.size())) {
    const size_t first_round = rounds.size();
    for (const auto [here, there] : matches) {
      size_t round = first_round;
      for (const int a : ranks_of_host[here]) {
        for (const int b : ranks_of_host[there]) add(round++, a, b);
      }
    }
  }
  return rounds;
}

std::vector<Round> plan_rounds_within(const std::vector<Site>& sites) {
  std::vector<Round> rounds;
  for (const Site& site : sites) {
    const std::vector<Round> own = plan_rounds(site);
    rounds.resize(std::max(rounds.size(), own.size()));
    for (size_t round = 0; round < own.size(); ++round) {
      rounds[round].insert(rounds[round].end(), own[round].begin(), own[round].end());
    }
  }
  return rounds;
}

std::vector<Round> plan_rounds_between(const std::vector<Site>& sites) {
  std::vector<Round> rounds;
  for (const Round& matches : tournament(sites.size())) {
    Round first_hosts;
    Round last_hosts;
    for (const auto [here, there] : matches) {
      first_hosts.push_back(ordered(sites[here].front()[0], sites[there].front()[0]));
      const Pair last = ordered(sites[here].back()[0], sites[there].back()[0]);
      if (last != first_hosts.back()) last_hosts.push_back(last);
    }
    rounds.push_back(std::move(first_hosts));
    if (!last_hosts.empty()) rounds.push_back(std::move(last_hosts));
  }
  return rounds;
}

}  // namespace convoke::tool::probe
