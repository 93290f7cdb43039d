#include "probe/rounds.hpp"

namespace convoke::tool::probe {
namespace {

Pair ordered(int a, int b) { return {std::min(a, b), std::max(a, b)}; }

// A round-robin tournament, by the circle method: one seat stays, and the others turn around it.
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

}  // namespace convoke::tool::probe
