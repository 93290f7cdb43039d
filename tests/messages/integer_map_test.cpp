#include "base/integer_map.hpp"

#include <map>
#include <random>

#include "support/catch.hpp"

namespace convoke {
namespace {

TEST_CASE("an integer map holds what a std::map does") {
  for (int seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const uint64_t keys = 1 + random() % 300;
    const uint64_t stride = uint64_t{1} << random() % 40;
    IntegerMap<int> map;
    std::map<uint64_t, int> model;
    for (int step = 1; step <= 2000; ++step) {
      const uint64_t key = random() % keys * stride;
      const int* found = map.find(key);
      REQUIRE((found != nullptr ? *found : 0) == (model.contains(key) ? model[key] : 0));
      if (found != nullptr && random() % 4 != 0) {
        map.erase(key);
        model.erase(key);
      } else {
        map[key] += step;
        model[key] += step;
      }
      REQUIRE(map.empty() == model.empty());
    }
  }
}

}  // namespace
}  // namespace convoke
