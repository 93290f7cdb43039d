#include "network/failover/replay_buffer.hpp"

#include <random>

#include "support/catch.hpp"

namespace convoke::network {
namespace {

TEST_CASE("a replay buffer gives back any of the bytes that it has not dropped") {
  std::mt19937 random(GENERATE(range(0U, 5U)));
  const auto some_size = [&] {
    return std::array{0UL, 1UL, 65536UL, random() % 200'000}[random() % 4];
  };
  std::string noise(400'000, '\0');
  for (char& byte : noise) byte = static_cast<char>(random());
  std::string all;
  ReplayBuffer buffer;
  for (int round = 0; round < 100; ++round) {
    const std::string_view more = std::string_view(noise).substr(random() % 100'000, some_size());
    all += more;
    buffer.append(more);
    buffer.drop_before(std::min(buffer.end(), buffer.begin() + some_size()));
    if (random() % 8 == 0) buffer.shrink_to_fit();

    const uint64_t position = buffer.begin() + random() % (buffer.size() + 1);
    std::array<iovec, 128> parts = {};
    std::string seen;
    for (const iovec& part : buffer.view(position, parts)) {
      seen.append(static_cast<const char*>(part.iov_base), part.iov_len);
    }
    REQUIRE((buffer.end() == all.size() && seen == std::string_view(all).substr(position)));
  }
}

}  // namespace
}  // namespace convoke::network
