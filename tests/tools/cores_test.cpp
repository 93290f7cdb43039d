#include "run/cores.hpp"

#include "support/catch.hpp"

using convoke::tool::Cpus;
using convoke::tool::share_out;
using Shares = std::vector<Cpus>;

TEST_CASE("ranks get equal numbers of whole cores, spread over the machine") {
  const Shares six_cores{{0, 6}, {1, 7}, {2, 8}, {3, 9}, {4, 10}, {5, 11}};
  CHECK(share_out(six_cores, 2) == Shares{{0, 6, 1, 7, 2, 8}, {3, 9, 4, 10, 5, 11}});
  CHECK(share_out(six_cores, 4) == Shares{{0, 6}, {1, 7}, {3, 9}, {4, 10}});
  CHECK(share_out(six_cores, 6) == six_cores);
}

TEST_CASE("ranks that outnumber the cores are not bound") {
  CHECK(share_out({{0, 2}, {1, 3}}, 3).empty());
  CHECK(share_out({}, 1).empty());
}
