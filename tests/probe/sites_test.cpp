#include "probe/sites.hpp"

#include <random>
#include <set>

#include "probe/cluster_text.hpp"
#include "probe/cluster_update.hpp"
#include "probe/rounds.hpp"
#include "probe/verdict.hpp"
#include "support/catch.hpp"
#include "surveys.hpp"

namespace convoke::tool::probe {
namespace {

constexpr int kSeeds = 200;

// `milliseconds` gives the round trip of two hosts.
template <class Distance>
std::vector<int> grouped(int hosts, Distance milliseconds) {
  std::vector<RoundTrip> round_trips;
  for (int a = 0; a < hosts; ++a) {
    for (int b = a + 1; b < hosts; ++b)
      round_trips.push_back({{a, b}, 1000.0 * milliseconds(a, b)});
  }
  return group_hosts(hosts, round_trips);
}

struct Dice {
  double between(double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  }
  int below(int limit) { return static_cast<int>(random() % limit); }

  std::mt19937 random;
};

TEST_CASE("noise on a busy LAN makes no sites") {
  for (int seed = 0; seed < kSeeds; ++seed) {
    CAPTURE(seed);
    Dice dice{std::mt19937(seed)};
    const int hosts = 6 + dice.below(30);
    const double usual = dice.between(0.02, 3);
    const auto noisy = [&](int, int) {
      return usual * dice.between(1, 3) + (dice.below(8) == 0 ? dice.between(0, 50) : 0);
    };
    CHECK(grouped(hosts, noisy) == std::vector(hosts, 0));
  }
}

TEST_CASE("slow hosts on a LAN make no sites") {
  for (int seed = 0; seed < kSeeds; ++seed) {
    CAPTURE(seed);
    Dice dice{std::mt19937(seed)};
    const int hosts = 2 + dice.below(10);
    std::vector<double> delay(hosts);
    for (int slow = 0; slow < std::min(2, hosts - 1); ++slow)
      delay[dice.below(hosts)] = dice.between(2, 9);
    const auto slowed = [&](int a, int b) { return dice.between(0.02, 0.2) + delay[a] + delay[b]; };
    CHECK(grouped(hosts, slowed) == std::vector(hosts, 0));
  }
}

TEST_CASE("sites of any sizes are found at unequal distances, through noise and a slow host") {
  for (int seed = 0; seed < kSeeds; ++seed) {
    CAPTURE(seed);
    Dice dice{std::mt19937(seed)};
    std::vector<double> position;  // of each host, on a line
    for (double site = 0; site < 150; site += dice.between(11, 120)) {
      position.resize(position.size() + 1 + dice.below(5), site);
    }
    std::ranges::shuffle(position, dice.random);
    const int slow_host = dice.below(position.size());
    const auto distance = [&](int a, int b) {
      return std::abs(position[a] - position[b]) * dice.between(1, 1.5) + dice.between(0.02, 0.5) +
             (a == slow_host || b == slow_host ? 2 : 0);
    };
    std::vector<int> expected;
    expected.reserve(position.size());
    for (const double place : position)
      expected.push_back(std::ranges::find(position, place) - position.begin());
    CHECK(grouped(position.size(), distance) == expected);
  }
}

TEST_CASE("two groups in one city are sites, but hosts all about as far apart are not divided") {
  CHECK(grouped(4, [](int a, int b) { return a / 2 == b / 2 ? 0.1 : 3; }) ==
        std::vector{0, 0, 2, 2});
  CHECK(grouped(4, [](int a, int b) { return a / 2 == b / 2 ? 1.5 : 3; }) ==
        std::vector{0, 0, 0, 0});
  CHECK(grouped(4, [](int a, int b) { return a == 0 && b == 1 ? 9.9 : 10.5 - a * 0.2; }) ==
        std::vector{0, 0, 0, 0});
  CHECK(grouped(3, [](int, int) { return 40; }) == std::vector{0, 1, 2});
}

TEST_CASE("every two sites are measured, and never over one uplink at the same time") {
  const std::vector<Site> sites = {{{0, 1}, {2}, {3}}, {{4}}, {{5, 6}}, {{7}, {8}}};
  const std::vector<int> site_of = {0, 0, 0, 0, 1, 2, 2, 3, 3};
  std::multiset<Pair> met;
  for (const Round& round : plan_rounds_between(sites)) {
    std::set<int> busy;
    for (const auto [a, b] : round) {
      CHECK((busy.insert(site_of[a]).second && busy.insert(site_of[b]).second));
      met.insert({site_of[a], site_of[b]});
    }
  }
  CHECK(
      met ==
      std::multiset<Pair>{
          {0, 1}, {0, 1}, {0, 2}, {0, 2}, {0, 3}, {0, 3}, {1, 2}, {1, 3}, {1, 3}, {2, 3}, {2, 3}});

  std::multiset<Pair> within;
  for (const Round& round : plan_rounds_within(sites)) within.insert(round.begin(), round.end());
  CHECK(within ==
        std::multiset<Pair>{{0, 1}, {0, 2}, {0, 3}, {1, 2}, {1, 3}, {2, 3}, {5, 6}, {7, 8}});
}

// One rank a host. Hosts whose positions differ by n are 40n ms apart, and have 1/n Gbit/s.
Survey spread(const std::vector<int>& position, const std::string& file = "") {
  Survey survey = healthy(position.size(), 1);
  for (Link& link : survey.links) {
    if (const int n = std::abs(position[link.ranks.first] - position[link.ranks.second])) {
      link = {link.ranks, CONVOKE_TRANSPORT_TCP, 20e3 * n, 1e9 / n, 1e9 / n};
    }
    link.quickest_round_trip = 2 * link.microseconds;
  }
  find_sites(survey, survey.links, old_cluster(file, "c.json"));
  judge(survey, 0.5);
  return survey;
}

std::string probed(const std::vector<int>& position, const std::string& file) {
  return updated_text(file, "c.json", spread(position, file));
}

ClusterFile reread(const std::vector<int>& position, const std::string& members) {
  return parse_cluster_file(probed(position, "{\"version\": 1, " + members + "}"), "");
}

constexpr LinkSpeed kLan{10'000'000'000, 15'000};
constexpr LinkSpeed kFar{1'000'000'000, 20'000'000};
constexpr LinkSpeed kTwiceAsFar{500'000'000, 40'000'000};
using Sites = std::vector<ClusterFile::HostGroup>;

TEST_CASE("links between sites are no fault, and the slowest goes into the file") {
  const Survey survey = spread({0, 1, 0, 2, 1});
  CHECK(survey.slow_links.empty());
  CHECK(parse_cluster_file(updated_text("", "new", survey), "") ==
        ClusterFile{.hosts = {"node-0", "node-1", "node-2", "node-3", "node-4"},
                    .sites = {{"site-1", {0, 2}}, {"site-2", {1, 4}}, {"site-3", {3}}},
                    .default_link = kLan,
                    .between_sites = kTwiceAsFar});
  CHECK(spread({0, 0, 0}).site_names.empty());
}

TEST_CASE("a slow link or host within a site is found, but a site with slower hardware is none") {
  Survey survey = spread({0, 0, 0, 1, 1, 1, 2, 2});
  for (const auto [a, b] : {Pair{0, 2}, {1, 2}, {3, 4}, {3, 5}, {4, 5}, {6, 7}}) {
    link(survey, a, b).bits_per_second_out = link(survey, a, b).bits_per_second_back = 2e9;
  }
  link(survey, 6, 7).bits_per_second_out = 0.5e9;
  judge(survey, 0.5);
  CHECK(survey.slow_hosts == std::vector{2});
  const ClusterFile file = updated({}, survey);
  std::vector<Pair> pairs;
  for (const ClusterFile::Pair& pair : file.pairs) pairs.push_back({pair.first, pair.second});
  CHECK(pairs == std::vector<Pair>{{0, 2}, {1, 2}, {6, 7}});
  CHECK(file.default_link.bits_per_second == 2'000'000'000);
}

TEST_CASE("pairs between sites that were not measured get estimates") {
  Survey survey = spread({0, 0, 1, 1});
  const std::vector<Link> pings = survey.links;
  std::erase_if(survey.links, [](const Link& link) { return link.ranks == Pair{0, 3}; });
  link(survey, 1, 3).bits_per_second_back = 1e6;
  estimate_links_between_sites(survey, {0, 1, 2, 3}, pings);
  CHECK(std::ranges::count_if(survey.links, &Link::is_estimate) == 1);
  CHECK(link(survey, 0, 3).bits_per_second() == 1e9);
  CHECK(link(survey, 0, 3).microseconds == 20e3);
}

TEST_CASE("a file's sites keep their names and comments, and gain new hosts and sites") {
  const std::string before = R"({
  "version": 1,
  "sites": [
    {"name": "site-3", "hosts": "node-0"},  // Paris
    {"name": "Oslo \"N\"", "hosts": ["node-1"]}
  ],
  "links": {
    "between_sites": {"gbit_per_second": 10 /* on paper */},
    "pairs": [{"hosts": "node-[0-1]", "gbit_per_second": 3}]
  }
})";
  const std::string after = R"({
  "version": 1,
  "sites": [
    {"name": "site-3", "hosts": ["node-0", "node-4"]},  // Paris
    {"name": "Oslo \"N\"", "hosts": ["node-1", "node-2"]},
    {"name": "site-4", "hosts": ["node-3"]}
  ],
  "links": {
    "between_sites": {"gbit_per_second": 0.5, /* on paper */ "latency_microseconds": 40000},
    "pairs": [{"hosts": "node-[0-1]", "gbit_per_second": 3}],
    "default": {"gbit_per_second": 10, "latency_microseconds": 15}
  }
})";
  CHECK(probed({0, 1, 1, 2, 0}, before) == after);
  CHECK(probed({0, 1, 1, 2, 0}, after) == after);
  CHECK(probed({0, 1, 1}, after) == after);  // the farthest site is not in this job
}

TEST_CASE("a file's sites are not overruled, and a far host in one is a slow host") {
  const std::string sites =
      R"("sites": [{"name": "s", "hosts": "node-[0-2]"}, {"name": "t", "hosts": "node-3"}])";
  const ClusterFile file = reread({0, 0, 1, 0}, sites);
  CHECK(file.sites == Sites{{"s", {0, 1, 2}}, {"t", {3}}});
  CHECK(file.pairs == std::vector<ClusterFile::Pair>{{0, 2, kFar}, {1, 2, kFar}});
  CHECK_THROWS_WITH(
      reread({0, 0}, R"("sites": [{"name": "s", "hosts": "node-0"}, {"name": "t", "hosts": "x"}])"),
      contains(
          "'node-1', which is not in the file's sites; add it there, or run on a host of 't'"));
}

TEST_CASE("sites replace the pairs that stood for them, and take in whole racks") {
  const ClusterFile file = reread({0, 0, 1}, R"("hosts": [], "sites": [],
      "racks": [{"name": "a", "hosts": "node-[0-1]"}, {"name": "b", "hosts": "node-[2-3]"}],
      "links": {"pairs": [{"hosts": "node-[0,2]"}, {"hosts": "node-[1,3]"}]})");
  CHECK(file.sites == Sites{{"site-1", {0, 1}}, {"site-2", {2, 3}}});
  CHECK(file.between_sites == kFar);
  CHECK(file.pairs.empty());
}

TEST_CASE("a file that cannot take the sites says why, and keeps its other links right") {
  const std::pair<std::string, const char*> cases[] = {
      {R"("hosts": "node-[0-3]")", "its host 'node-3' is not in this job"},
      {R"("racks": [{"name": "r", "hosts": "node-[0-2]"}])", "its rack 'r' has hosts in more"},
      {R"("torus": {"shape": [3], "hosts": "node-[0-2]"})", "it has a torus"},
  };
  for (const auto& [members, cause] : cases) {
    const ClusterFile file = reread({0, 0, 1}, members);
    CHECK(file.sites.empty());
    CHECK(file.default_link == kLan);
    CHECK_THAT(obstacle_to_sites(file, spread({0, 0, 1})).value_or(""), contains(cause));
  }
}

}  // namespace
}  // namespace convoke::tool::probe
