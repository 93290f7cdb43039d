#include "progress/matcher.hpp"

#include <algorithm>
#include <deque>
#include <random>
#include <vector>

#include "support/catch.hpp"

namespace convoke::matching {
namespace {

struct Item {
  Envelope envelope;
};

bool accepts(Envelope receive, Envelope message) {
  return (receive.source == CONVOKE_ANY_SOURCE || receive.source == message.source) &&
         (receive.tag == CONVOKE_ANY_TAG || receive.tag == message.tag);
}

const Item* take_first(std::vector<const Item*>& items, auto matches) {
  const auto found = std::ranges::find_if(items, matches, &Item::envelope);
  if (found == items.end()) return nullptr;
  const Item* item = *found;
  items.erase(found);
  return item;
}

TEST_CASE("matching gives the same pairs as a search of two lists") {
  int matches = 0;
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const int sources = 1 + below(5);
    const int tags = 1 + below(20);
    const int percent_wild = below(60);
    int percent_receives = 0;

    PostedReceives<const Item*> posted;
    UnexpectedMessages<const Item*> unexpected;
    std::vector<const Item*> model_posted;
    std::vector<const Item*> model_unexpected;
    std::deque<Item> items;
    for (int step = 0; step < 600; ++step) {
      if (step % 60 == 0) percent_receives = below(101);  // so that each side fills and empties
      // The largest tag must not be taken for a wildcard, nor spill into the source.
      Envelope envelope{below(sources), below(2) == 0 ? below(tags) : INT32_MAX - below(2)};
      const bool is_receive = below(100) < percent_receives;
      if (is_receive && below(100) < percent_wild) envelope.source = CONVOKE_ANY_SOURCE;
      if (is_receive && below(100) < percent_wild) envelope.tag = CONVOKE_ANY_TAG;
      const Item* item = &items.emplace_back(Item{envelope});

      const Item* expected =
          take_first(is_receive ? model_unexpected : model_posted, [&](Envelope other) {
            return is_receive ? accepts(envelope, other) : accepts(other, envelope);
          });
      REQUIRE((is_receive ? unexpected.take(envelope) : posted.take(envelope)) == expected);
      if (expected != nullptr) {
        ++matches;
        continue;
      }
      (is_receive ? model_posted : model_unexpected).push_back(item);
      is_receive ? posted.add(envelope, item) : unexpected.add(envelope, item);
    }
  }
  CHECK(matches > 30'000);
}

}  // namespace
}  // namespace convoke::matching
