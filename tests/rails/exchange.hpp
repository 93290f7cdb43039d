// Two streams trade random messages in a simulated world.
#pragma once

#include <random>

#include "rails/simulated_network.hpp"
#include "support/catch.hpp"
#include "transports/tcp/stream.hpp"

namespace convoke::tcp::simulation {

inline constexpr size_t kLargest = size_t{256} * 1024;

inline std::array<std::optional<Stream>, 2> open_streams(World& world) {
  std::array<std::optional<Stream>, 2> ends;
  std::array<std::unique_ptr<Socket>, 2> sockets = world.connect(0, false);
  for (const int end : {0, 1}) {
    ends[end].emplace(world.hosts[end],
                      Arrival{.dialled_here = end == 0, .socket = std::move(sockets[end])},
                      StreamOptions{1 - end, kLargest, true});
  }
  return ends;
}

auto one_of(std::mt19937& random, auto... values) {
  return std::array{values...}[random() % sizeof...(values)];
}

inline std::vector<Link> random_links(std::mt19937& random) {
  std::vector<Link> links(1 + random() % 4);
  for (Link& link : links) {
    link = {one_of(random, 5.0, 50.0, 200.0), one_of(random, 0ms, 0ms, 2ms, 30ms),
            one_of(random, 1e9, 20.0)};
  }
  return links;
}

// One end of a random exchange. It exits as soon as it has sent and received everything.
struct Player {
  bool has_finished() const { return sent == messages.size() && received == receives.size(); }

  void play(Stream& stream, std::mt19937& random) {
    offered = std::min<size_t>(offered + random() % 4, messages.size());
    if (sent < offered) sent += stream.send(std::span(messages).subspan(sent, offered - sent));
    posted = std::max(posted, std::min(received + 1 + random() % depth, receives.size()));
    if (received == posted) return;
    if (const Header* header = random() % 2 == 0 ? stream.peek() : nullptr) {
      REQUIRE(*header == receives[received].header);
    }
    const size_t complete =
        stream.receive(std::span(receives).subspan(received, posted - received));
    if (complete == 0 && stream.closed()) FAIL("a message was lost");
    received += complete;
  }

  std::vector<Message> messages;
  std::vector<Receive> receives;
  std::vector<std::byte> inbox;
  size_t depth = 1;
  size_t offered = 0, sent = 0, posted = 0, received = 0;
  Time away_until;
};

// Checks that every message comes whole and in order.
inline void exchange_at_random(World& world, std::mt19937& random,
                               const std::function<void()>& each_step) {
  std::vector<std::byte> paper(2 * kLargest);
  for (std::byte& byte : paper) byte = static_cast<std::byte>(random());

  std::array<Player, 2> players;
  for (const int from : {0, 1}) {
    Player& receiver = players[1 - from];
    receiver.depth = one_of(random, 1, 3, 100);
    size_t total = 0;
    for (int count = one_of(random, 0, 30, 300); count > 0; --count) {
      const Header header = {random() % kLargest,
                             random() % one_of(random, 1UL, 100UL, 9000UL, kLargest)};
      players[from].messages.push_back({header, &paper[header.tag]});
      total += header.size;
    }
    receiver.inbox.resize(total);
    std::byte* place = receiver.inbox.data();
    for (const Message& message : players[from].messages) {
      receiver.receives.push_back(
          {message.header, std::exchange(place, place + message.header.size)});
    }
  }

  std::array<std::optional<Stream>, 2> ends = open_streams(world);
  while (ends[0] || ends[1]) {
    for (const int end : {0, 1}) {
      Player& player = players[end];
      if (!ends[end] || world.now < player.away_until) continue;
      player.play(*ends[end], random);
      if (random() % 2000 == 0) player.away_until = world.now + 200ms;
      if (player.has_finished()) ends[end].reset();
    }
    each_step();
    world.step();
    if (world.now > Time(200s)) FAIL("the exchange never ends");
  }
  for (const Player& player : players) {
    CHECK(std::ranges::all_of(player.receives, [&](const Receive& receive) {
      return std::equal(receive.data, receive.data + receive.header.size,
                        &paper[receive.header.tag]);
    }));
  }
}

}  // namespace convoke::tcp::simulation
