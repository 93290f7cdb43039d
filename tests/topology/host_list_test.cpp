#include "base/host_list.hpp"

#include "support/catch.hpp"

namespace convoke {
namespace {

using Names = std::vector<std::string>;

TEST_CASE("a host list expands in Slurm's order, with its padding") {
  const std::pair<const char*, Names> cases[] = {
      {"node-a.example", {"node-a.example"}},
      {"n[08-11]", {"n08", "n09", "n10", "n11"}},
      {"n[9-10]", {"n9", "n10"}},
      {"n[007]", {"n007"}},
      {"n[3,01-02,5-5]", {"n3", "n01", "n02", "n5"}},
      {"a,b[1-2],c", {"a", "b1", "b2", "c"}},
      {"r[1-2]n[03-04]-ib", {"r1n03-ib", "r1n04-ib", "r2n03-ib", "r2n04-ib"}},
      {"n[1-2][0-1]", {"n10", "n11", "n20", "n21"}},
      {" a b,\tn[ 1 - 2, 4, ],\r\n", {"a", "b", "n1", "n2", "n4"}},
      {"n[18446744073709551615]", {"n18446744073709551615"}},
  };
  for (const auto& [list, names] : cases) {
    CAPTURE(list);
    const HostList hosts(list);
    CHECK(hosts.expand() == names);
    CHECK(hosts.size() == names.size());
    CHECK(hosts.first() == names.front());
  }
}

TEST_CASE("a huge host list has a size and a first host, but is not expanded") {
  const std::pair<const char*, uint64_t> cases[] = {
      {"n00[0-1048576]", 1048577},
      {"n[0-1023][0-1023][0],m", 1048577},
      {"n[000-18446744073709551615],m", UINT64_MAX},
      {"n0[0-4294967295][0-4294967295]", UINT64_MAX},
  };
  for (const auto& [list, size] : cases) {
    const HostList hosts(list);
    CHECK(hosts.size() == size);
    CHECK(hosts.first() == "n000");
    CHECK_THROWS_WITH(hosts.expand(), contains("more than 1048576 hosts"));
  }
}

TEST_CASE("a bad host list's error says what is wrong") {
  const std::pair<std::string, const char*> cases[] = {
      {"", "names no host"},
      {" , ", "names no host"},
      {"n[1", "'[' has no ']'"},
      {"n1]", "']' has no '['"},
      {"n[]", "bracket is empty"},
      {"n[16-01]", "16-1 runs backwards"},
      {"n[a-c]", "'a-c' is no number"},
      {"n[1-2-3]", "'1-2-3' is no number"},
      {"n[01:16]", "'01:16' is no number, nor a range such as 01-16"},
      {"n[[1]]", "'[1' is no number"},
      {"n [1-2]", "bracket must follow a name"},
      {"n{01..16}", "as node[01-16]"},
      {"n01..n16", "as node[01-16]"},
      {"n*", "as node[01-16]"},
      {"a;b", "as node[01-16]"},
      {"a slots=8", "as node[01-16]"},
      {"a\x1b", "control character"},
      {std::string(254, 'n') + "[9-10]", "longer than 255 bytes"},
  };
  for (const auto& [list, error] : cases) CHECK_THROWS_WITH(HostList(list), contains(error));
}

}  // namespace
}  // namespace convoke
