#include "probe/verdict.hpp"

#include "probe/cluster_text.hpp"
#include "probe/warnings.hpp"
#include "support/catch.hpp"
#include "surveys.hpp"

namespace convoke::tool::probe {
namespace {

TEST_CASE("a network is not slow for being slower than shared memory") {
  Survey survey = healthy(2, 6);
  link(survey, 0, 6).bits_per_second_out = 6e9;
  link(survey, 0, 1).microseconds = 3;
  judge(survey, 0.5);
  CHECK(survey.slow_links.empty());
}

TEST_CASE("the cipher limits an encrypted pair whose slower end spends much of a core on it") {
  Survey survey = healthy(3, 1);
  for (Rank& rank : survey.ranks) rank.cipher_bits_per_second = 60e9;
  survey.ranks[2].cipher_bits_per_second = 20e9;
  link(survey, 0, 1).is_encrypted = link(survey, 0, 2).is_encrypted = true;
  CHECK(cipher_share(survey, link(survey, 0, 2)) == 0.5);
  CHECK(is_limited_by_cipher(survey, link(survey, 0, 2)));
  CHECK_FALSE(is_limited_by_cipher(survey, link(survey, 0, 1)));
  CHECK_FALSE(is_limited_by_cipher(survey, link(survey, 1, 2)));

  survey.ranks[0].interfaces = {{.bits_per_second = 1'000'000'000},
                                {.bits_per_second = 25'000'000'000}};
  CHECK(is_limited_by_cipher(survey, link(survey, 0, 2)));
  survey.ranks[2].interfaces = {{.bits_per_second = 10'000'000'000}};
  CHECK_FALSE(is_limited_by_cipher(survey, link(survey, 0, 2)));
}

TEST_CASE("a link that is slow one way is named once for its hosts, and goes into the file") {
  Survey survey = healthy(3, 2);
  link(survey, 0, 4).bits_per_second_back = 2e9;
  link(survey, 1, 5).bits_per_second_back = 1e9;
  judge(survey, 0.5);
  REQUIRE(survey.slow_links.size() == 1);
  CHECK(survey.slow_links[0].pairs == std::vector<Pair>{{0, 4}, {1, 5}});
  CHECK(survey.slow_hosts.empty());

  const ClusterFile file = parse_cluster_file(updated_text("", "new", survey), "new");
  CHECK(file.hosts == std::vector<std::string>{"node-0", "node-1", "node-2"});
  CHECK(file.default_link == LinkSpeed{10'000'000'000, 15'000});
  CHECK(file.pairs == std::vector<ClusterFile::Pair>{{0, 2, {1'000'000'000, 15'000}}});
}

TEST_CASE("a host is named when all its links are slow, even if they are most of the links") {
  for (const int hosts : {3, 4, 9}) {
    Survey survey = healthy(hosts, 1);
    for (int other = 1; other < hosts; ++other) {
      link(survey, 0, other).bits_per_second_out = link(survey, 0, other).bits_per_second_back =
          1e9;
    }
    judge(survey, 0.5);
    CHECK(survey.slow_hosts == std::vector{0});
    CHECK(std::ranges::all_of(survey.slow_links, &SlowLink::has_slow_host));
  }
}

TEST_CASE("latency counts against a link unless its ranks wait for a core") {
  Survey survey = healthy(3, 2);
  link(survey, 0, 2).microseconds = 500;
  judge(survey, 0.5);
  REQUIRE(survey.slow_links.size() == 1);
  CHECK(survey.slow_links[0].cause == SlowLink::Cause::latency);

  survey.ranks[1].cores = survey.ranks[0].cores;
  judge(survey, 0.5);
  CHECK(survey.slow_links.empty());
}

TEST_CASE("hosts of one name make a cluster file that can be read") {
  Survey survey = healthy(3, 1);
  survey.ranks[1].host_name = "NODE-0";
  link(survey, 0, 1).bits_per_second_out = 1e9;
  judge(survey, 0.5);
  CHECK(parse_cluster_file(updated_text("", "new", survey), "new").hosts.size() == 2);
}

// Of node-0 to node-2, where the last two have a slow link.
std::string probed(const std::string& old_text, int hosts = 3) {
  Survey survey = healthy(hosts, 1);
  if (hosts > 2) link(survey, 1, 2).bits_per_second_out = 1e9;
  judge(survey, 0.5);
  return updated_text(old_text, "c.json", survey);
}

std::string with_crlf(const std::string& lines) {
  std::string result;
  for (const char letter : lines) result += letter == '\n' ? "\r\n" : std::string(1, letter);
  return result;
}

TEST_CASE("a probe changes only what it has measured in a cluster file") {
  const std::string before = R"(// The machine room
{
  "version": 1,
  "racks": [{"name": "east", "hosts": "node-[0-1]"}, {"name": "west", "hosts": ["Node-[2-3].lab"]}],
  "torus": {"shape": [2, 2], "hosts": ["node-[0-1]", "node-[2-3].lab"]},
  "links": {
    "default": {"gbit_per_second": 100 /* nominal */},
    "between_racks": {"gbit_per_second": 200},
    "pairs": [
      {"hosts": ["node-1", "node-0"], "gbit_per_second": 0.4},
      {"hosts": ["node-0", "node-3.lab"], "gbit_per_second": 2}  // a bad cable, [sic]
    ]
  },
  "management_interfaces": ["eno1"],
}
)";
  const std::string after = R"(// The machine room
{
  "version": 1,
  "racks": [{"name": "east", "hosts": "node-[0-1]"}, {"name": "west", "hosts": ["Node-[2-3].lab"]}],
  "torus": {"shape": [2, 2], "hosts": ["node-[0-1]", "node-[2-3].lab"]},
  "links": {
    "default": {"gbit_per_second": 10, /* nominal */ "latency_microseconds": 15},
    "between_racks": {"gbit_per_second": 200},
    "pairs": [
      {"hosts": ["node-0", "node-3.lab"], "gbit_per_second": 2},  // a bad cable, [sic]
      {"hosts": ["node-1", "node-2.lab"], "gbit_per_second": 1, "latency_microseconds": 15}
    ]
  },
  "management_interfaces": ["eno1"],
}
)";
  CHECK(probed(before) == after);
  CHECK(probed(after) == after);
  CHECK(probed("\xef\xbb\xbf" + with_crlf(before)) == "\xef\xbb\xbf" + with_crlf(after));
  CHECK(probed(before, 1) == before);
}

TEST_CASE("a probe adds to a cluster file of any layout") {
  const ClusterFile expected{.hosts = {"node-0", "node-1", "node-2"},
                             .default_link = {10'000'000'000, 15'000},
                             .pairs = {{1, 2, {1'000'000'000, 15'000}}}};
  for (const std::string members : {
           "",
           ",",
           " // all\n",
           R"(, "hosts": "node-[0-1]")",
           R"(, "links": {}, "hosts": ["node-0",])",
           R"(, "hosts": [], "racks": [], "links": {"pairs": [ /* none, */ ], "default": {}})",
           R"(, "hosts": "node-[0-2]", "links": {"pairs": [{"hosts": "node-[0-1]"} /* , */ ,]})",
           R"(, "hosts": "node-[0-2]", "links": {"pairs": [{"hosts": "node-[1-2]"}, // slow
              {"hosts": "node-[0-1]"}]})",
       }) {
    CAPTURE(members);
    CHECK(parse_cluster_file(probed("{\"version\": 1" + members + "}"), "") == expected);
  }
}

TEST_CASE("a probe of a slow pair alone leaves the typical link as it was") {
  const ClusterFile file = parse_cluster_file(
      probed(R"({"version": 1, "hosts": "node-[0-9]", "links": {"default": {"gbit_per_second": 100},
                 "pairs": [{"hosts": "node-[0-1]", "gbit_per_second": 25}]}})",
             2),
      "");
  CHECK(file.default_link == LinkSpeed{100'000'000'000, 0});
  CHECK(file.pairs == std::vector<ClusterFile::Pair>{{0, 1, {10'000'000'000, 15'000}}});
}

TEST_CASE("a link slower than a cluster file can say still gives a file that can be read") {
  Survey survey = healthy(2, 1);
  link(survey, 0, 1) = {{0, 1}, CONVOKE_TRANSPORT_TCP, 2e6, 1e5, 1e5};
  CHECK(parse_cluster_file(updated_text("", "new", survey), "new").default_link ==
        LinkSpeed{1'000'000, 1'000'000'000});
}

TEST_CASE("ranks share a core only if they outnumber the cores that they are confined to") {
  Survey survey = healthy(1, 4);
  for (Rank& rank : survey.ranks) rank.cores = {0, 1, 2, 3};
  CHECK(find_setup_faults(survey.ranks).empty());

  survey.ranks[1].cores = survey.ranks[3].cores = {2};
  const std::vector<Warning> warnings = find_setup_faults(survey.ranks);
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].ranks == std::vector{1, 3});

  survey.ranks[3].kernel = "another machine";
  CHECK(find_setup_faults(survey.ranks).empty());
}

TEST_CASE("memlock matters only with RDMA, and an MTU only on a shared subnet") {
  Survey survey = healthy(2, 1);
  survey.ranks[0].memlock_bytes = 64 << 10;
  survey.ranks[1].has_rdma = true;
  survey.ranks[0].interfaces = {{"eth0", "10.0.0.1", "10.0.0.0/24", 9000},
                                {"docker0", "172.17.0.1", "172.17.0.0/16", 1500}};
  survey.ranks[1].interfaces = {{"eth0", "10.0.1.1", "10.0.1.0/24", 1500},
                                {"docker0", "172.17.0.1", "172.17.0.0/16", 1450}};
  CHECK(find_setup_faults(survey.ranks).empty());

  survey.ranks[0].has_rdma = true;
  const std::vector<Warning> warnings = find_setup_faults(survey.ranks);
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].message.starts_with("memlock is 64 KiB on Node-0,"));
}

}  // namespace
}  // namespace convoke::tool::probe
