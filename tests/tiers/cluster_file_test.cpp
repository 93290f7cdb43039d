#include "topology/cluster_file.hpp"

#include "algorithms/layout.hpp"
#include "support/catch.hpp"

namespace convoke {
namespace {

ClusterFile sample() { return read_cluster_file(SAMPLES "/version_1.json"); }

ClusterFile parse(const std::string& members) {
  return parse_cluster_file("{\"version\": 1, " + members + "}", "c.json");
}

Layout layout_on(const ClusterFile& cluster, const std::vector<int>& hosts) {
  Layout layout{.host_of_rank = std::vector<int>(hosts.size())};
  layout.place_in(cluster, hosts);
  return layout;
}

TEST_CASE("a file of version 1 is read, and written as it was read") {
  const ClusterFile expected{
      .hosts = {"node-0", "node-1", "node-2", "node-3", "node-4", "node-5.example"},
      .racks = {{"east", {0, 1, 2, 3}}, {"west", {4, 5}}},
      .torus = {{2, 3}, {0, 1, 2, 5, 4, 3}},
      .default_link = {100'000'000'000, 2500},
      .between_racks = {200'000'000'000, 0},
      .pairs = {{0, 1, {400'000'000, 0}}, {4, 0, {100'000'000, 40'000}}},
      .management_interfaces = {"eno*"}};
  CHECK(sample() == expected);
  CHECK(parse_cluster_file(to_json(expected), "") == expected);
  CHECK(parse_cluster_file(to_json({}), "") == ClusterFile());
}

TEST_CASE("a file with sites is read, and written as it was read") {
  const ClusterFile expected{.hosts = {"node-0", "node-1", "node-2", "node-3"},
                             .racks = {{"a", {0, 1}}, {"b", {2}}, {"c", {3}}},
                             .sites = {{"Zürich", {0, 1, 2}}, {"Oslo", {3}}},
                             .default_link = {100'000'000'000, 0},
                             .between_sites = {500'000'000, 20'000'000}};
  CHECK(read_cluster_file(SAMPLES "/version_1_sites.json") == expected);
  CHECK(parse_cluster_file(to_json(expected), "") == expected);
  CHECK(expected.site_of_host() == std::vector{0, 0, 0, 1});
}

TEST_CASE("sites alone can name a file's hosts, and an empty list is no sites") {
  CHECK(parse(R"("sites": [{"name": "s", "hosts": "B"}, {"name": "t", "hosts": "a"}])") ==
        ClusterFile{.hosts = {"b", "a"}, .sites = {{"s", {0}}, {"t", {1}}}});
  CHECK(parse(R"("sites": [], "torus": {"shape": [1], "hosts": "a"})").sites.empty());
  CHECK_THAT(to_json(sample()), !contains("sites"));
}

TEST_CASE("a byte-order mark, CRLF, comments and the case of host names make no difference") {
  const ClusterFile dressed = parse_cluster_file(
      "\xef\xbb\xbf// two hosts\r\n{\"racks\": [{\"name\": \"r\", \"hosts\": [\"A\", \" b\"]}], /* "
      "*/\r\n"
      "\"hosts\": [\"a\", \"B\"], \"version\": 1.0}\r\n// end",
      "");
  CHECK(to_json(dressed) == to_json(parse(R"("racks": [{"name": "r", "hosts": ["a", "b"]}])")));
}

TEST_CASE("host lists are expanded wherever the file names hosts") {
  const ClusterFile cluster = parse(R"(
      "hosts": "Node[08-11],r[1-2]n1",
      "racks": [{"name": "a[1-2]", "hosts": ["node[08-09,11]"]},
                {"name": "b", "hosts": ["node10 r1n1", "r2n1,"]}],
      "torus": {"shape": [2, 3], "hosts": ["r[1-2]n1", "node[08-11]"]},
      "links": {"pairs": [{"hosts": ["node[08,11]"]}, {"hosts": "r2n1,node09"}]})");
  CHECK(cluster == ClusterFile{.hosts = {"node08", "node09", "node10", "node11", "r1n1", "r2n1"},
                               .racks = {{"a[1-2]", {0, 1, 3}}, {"b", {2, 4, 5}}},
                               .torus = {{2, 3}, {4, 5, 0, 1, 2, 3}},
                               .pairs = {{0, 3}, {5, 1}}});
}

TEST_CASE("a comma may end a list or an object, and a name may look like a comment") {
  const ClusterFile cluster =
      parse("\"racks\": [{\"name\": \"\\\"//,]\", \"hosts\": [\"a\", /* \"b\" */],}, // end\n],");
  CHECK(cluster == ClusterFile{.hosts = {"a"}, .racks = {{"\"//,]", {0}}}});
}

TEST_CASE("a host is found with or without its domain, unless that is ambiguous") {
  const ClusterFile cluster = parse(R"("hosts": ["a", "b.one", "c.one", "c.two"])");
  CHECK(cluster.find_host("A.one") == 0);
  CHECK(cluster.find_host("B") == 1);
  CHECK(cluster.find_host("c.two") == 3);
  for (const char* name : {"c", "b.two", "d", ""}) CHECK(!cluster.find_host(name));
}

TEST_CASE("a bad file's error gives the file, the place and the cause") {
  const std::pair<const char*, const char*> cases[] = {
      {R"("hosts": ["a"], "racks": [{"name": "r", "hosts": ["a", "X"]}])",
       "racks[0].hosts[1]: unknown host 'X': it is not in \"hosts\""},
      {R"("torus": {"shape": [1], "hosts": ["a"]}, "links": {"pairs": [{"hosts": ["a", "x"]}]})",
       "links.pairs[0].hosts[1]: unknown host 'x': it is not in \"torus\""},
      {R"("torus": {"shape": [2, 2], "hosts": ["a", "b", "c"]})",
       "torus.hosts: a 2x2 torus has 4 hosts, but 3 are listed"},
      {R"("torus": {"shape": [1, 1, 1, 1], "hosts": ["a"]})",
       "torus.shape: a torus has 1 to 3 axes, not 4"},
      {R"("torus": {"shape": [1.5], "hosts": ["a"]})",
       "torus.shape[0]: expected a whole number, but found 1.5"},
      {R"("torus": {"shape": [1]})", "torus: \"hosts\" is missing"},
      {R"("hosts": ["a", "b"], "racks": [{"name": "r", "hosts": ["a"]}])",
       "racks: host 'b' is in \"hosts\", but not here"},
      {R"("hosts": ["a"], "racks": [{"name": "r", "hosts": []}])",
       "racks[0].hosts: a rack needs a host"},
      {R"("racks": [{"name": "r", "hosts": ["a"]}, {"name": "s", "hosts": ["A"]}])",
       "racks[1].hosts[0]: host 'a' is listed twice"},
      {R"("hosts": ["a", "b"], "sites": [{"name": "s", "hosts": ["a"]}])",
       "sites: host 'b' is in \"hosts\", but not here"},
      {R"("racks": [{"name": "r", "hosts": "a"}], "sites": [{"name": "s", "hosts": "a,x"}])",
       "sites[0].hosts: unknown host 'x': it is not in \"racks\""},
      {R"("sites": [{"name": "s", "hosts": "a"}, {"name": "t", "hosts": "A"}])",
       "sites[1].hosts: host 'a' is listed twice"},
      {R"("sites": [{"name": "s", "hosts": "a"}, {"name": "s", "hosts": "b"}])",
       "sites[1].name: two sites are named 's'"},
      {R"("sites": [{"name": "s", "hosts": []}])", "sites[0].hosts: a site needs a host"},
      {R"("sites": [{"name": "s", "hosts": "a"}, {"name": "t", "hosts": "b"}],
          "racks": [{"name": "r", "hosts": "a,b"}])",
       "sites: a rack lies within one site, but rack 'r' has 'a' in 's' and 'b' in 't'"},
      {R"("sites": [{"name": "s", "hosts": "a"}], "torus": {"shape": [1], "hosts": "a"})",
       "torus: a torus cannot be divided into sites"},
      {R"("links": {"between_sites": {"latency": 1}})",
       "links.between_sites: unknown key \"latency\""},
      {R"("rack": [])", "the top level: unknown key \"rack\"; the keys are version, hosts, racks"},
      {R"("links": {"default": {"gbps": 1}})", "links.default: unknown key \"gbps\""},
      {R"("links": {"default": {"gbit_per_second": "25"}})",
       "links.default.gbit_per_second: expected a number from 0.001 to 100000, but found \"25\""},
      {R"("links": {"default": {"gbit_per_second": 0}})",
       "links.default.gbit_per_second: expected a number"},
      {R"("hosts": ["a", "b"], "links": {"pairs": [{"hosts": ["a", "b"]}, {"hosts": ["b", "a"]}]})",
       "links.pairs[1]: this pair is listed twice"},
      {R"("hosts": 4)", "hosts: expected a list, but found 4"},
      {R"("hosts": ["a", "n[1-"])", "hosts[1]: cannot read the host list 'n[1-': a '[' has no ']'"},
      {R"("hosts": ["n{1..4}"])", "hosts[0]: cannot read the host list 'n{1..4}': write several"},
      {R"("hosts": ["n[1-4]", "n[4-5]"])", "hosts[1]: host 'n4' is listed twice"},
      {R"("hosts": "n[0-99999999999]")", "hosts: a cluster has at most 1048576 hosts"},
      {R"("hosts": ["m[1-600000]", "n[1-600000]"])", "hosts: a cluster has at most 1048576 hosts"},
      {R"("hosts": "n[1-4]", "links": {"pairs": [{"hosts": "n[1-3]"}]})",
       "links.pairs[0].hosts: a pair has 2 hosts, not 3"},
      {R"("management_interfaces": ["10.0.0.0/8"])",
       "management_interfaces[0]: expected interfaces such as"},
      {R"("management_interfaces": "eth*,^eth0,eth1")", "management_interfaces: it is unclear"},
      {R"("hosts": [,])", "line 1, column 26: syntax error"},
      {R"("hosts": ["a",,])", "line 1, column 30: syntax error"},
      {R"("hosts": [] /* open)", "line 1, column 28: syntax error"},
      {R"("hosts": [], "hosts": [])", "\"hosts\": the key appears twice"},
      {"\n\n\"hosts\": [\"a\"", "line 3, column 14: syntax error"},
  };
  for (const auto& [members, error] : cases) {
    CHECK_THROWS_WITH(parse(members), contains(std::string("cluster file c.json, at ") + error));
  }
  CHECK_THROWS_WITH(parse_cluster_file(R"({"version": 2, "pods": []})", "c.json"),
                    contains("at version: version 2 needs a newer Convoke"));
  CHECK_THROWS_WITH(parse_cluster_file("{}", "c.json"), contains("\"version\" is missing"));
  CHECK_THROWS_WITH(parse_cluster_file("", "c.json"), contains("c.json, at line 1"));
  CHECK_THROWS_WITH(read_cluster_file(SAMPLES "/none"), contains("/none: No such file"));
  CHECK_THROWS_WITH(read_cluster_file(SAMPLES), contains("Is a directory"));
}

TEST_CASE("a group gets the racks, places and slowest links of its own hosts") {
  ClusterFile cluster = sample();
  const Layout on_torus = layout_on(cluster, {4, 0, 4, 3});
  CHECK(on_torus.rack_of_rank == std::vector{0, 1, 0, 1});
  CHECK(on_torus.torus_place_of_rank == std::vector{4, 0, 4, 5});
  CHECK(on_torus.between_hosts == cluster.default_link);  // its slow pair are not neighbours
  CHECK(layout_on(cluster, {0, 1}).between_hosts == LinkSpeed{400'000'000, 2500});

  cluster.torus = {};
  CHECK(layout_on(cluster, {4, 0}).between_racks == LinkSpeed{100'000'000, 40'000});
  CHECK(layout_on(cluster, {4, 1}).between_racks == cluster.between_racks);
}

}  // namespace
}  // namespace convoke
