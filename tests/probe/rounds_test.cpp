#include "probe/rounds.hpp"

#include <random>
#include <set>

#include "support/catch.hpp"

namespace convoke::tool::probe {
namespace {

std::vector<Round> rounds_for(const std::vector<int>& host_of_rank) {
  std::vector<std::vector<int>> ranks_of_host(std::ranges::max(host_of_rank) + 1);
  for (int rank = 0; rank < std::ssize(host_of_rank); ++rank) {
    ranks_of_host[host_of_rank[rank]].push_back(rank);
  }
  return plan_rounds(ranks_of_host);
}

TEST_CASE("every pair meets once, and no round uses a rank or a host's link twice") {
  std::mt19937 random(5);
  for (size_t size = 1; size <= 24; ++size) {
    for (const int hosts : {1, 2, 3, 7}) {
      std::vector<int> host_of_rank(size);
      for (int& host : host_of_rank) host = random() % hosts;
      std::set<Pair> met;
      for (const Round& round : rounds_for(host_of_rank)) {
        std::set<int> ranks;
        std::set<int> links;
        for (const auto [a, b] : round) {
          REQUIRE((0 <= a && a < b && b < std::ssize(host_of_rank) && met.insert({a, b}).second));
          REQUIRE((ranks.insert(a).second && ranks.insert(b).second));
          if (host_of_rank[a] == host_of_rank[b]) continue;
          REQUIRE((links.insert(host_of_rank[a]).second && links.insert(host_of_rank[b]).second));
        }
      }
      CHECK(met.size() == size * (size - 1) / 2);
    }
  }
}

TEST_CASE("rounds grow with the ranks, not with the pairs") {
  std::vector<int> host_of_rank(64);
  CHECK(rounds_for(host_of_rank).size() == 63);
  for (int rank = 0; rank < 64; ++rank) host_of_rank[rank] = rank;
  CHECK(rounds_for(host_of_rank).size() == 63);
}

}  // namespace
}  // namespace convoke::tool::probe
