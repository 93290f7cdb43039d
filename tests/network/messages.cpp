// The handshake and the framing, without sockets.
#include <random>

#include "network/frames.hpp"
#include "network/handshake.hpp"
#include "network/path_source.hpp"
#include "support/catch.hpp"

namespace convoke::network {
namespace {

const Identity kDialler = {{1, 2, 3}, 0, 4, "sesame"};
const Identity kAcceptor = {{1, 2, 3}, 1, 4, "sesame"};
const Purpose kSomeLane = {.control = false, .group = 7};

// Runs a handshake in which one bit of the three messages is flipped, if `bit` lies within them.
bool succeeds_with_flipped_bit(size_t bit) {
  const auto in_transit = [&bit](std::string message) {
    if (bit / 8 < message.size()) message[bit / 8] ^= static_cast<char>(1 << bit % 8);
    bit -= 8 * message.size();
    return message;
  };
  DiallerHandshake dialler(kDialler, 1, kSomeLane);
  AcceptorHandshake acceptor(kAcceptor);
  const Answer answer = acceptor.read_hello(in_transit(dialler.hello()));
  return dialler.read_challenge(in_transit(acceptor.challenge(answer))) == Answer::member &&
         acceptor.read_claim(in_transit(dialler.claim(5)));
}

}  // namespace

TEST_CASE("with a secret, every bit of the handshake is authenticated") {
  constexpr size_t kBits = 8 * (kHello.size + kChallenge.size + kClaimSize);
  CHECK(succeeds_with_flipped_bit(kBits));
  for (size_t bit = 0; bit < kBits; ++bit) {
    CAPTURE(bit);
    CHECK_FALSE(succeeds_with_flipped_bit(bit));
  }
}

TEST_CASE("a recorded handshake cannot be replayed") {
  DiallerHandshake dialler(kDialler, 1, kSomeLane);
  AcceptorHandshake acceptor(kAcceptor);
  const std::string challenge = acceptor.challenge(acceptor.read_hello(dialler.hello()));
  REQUIRE(dialler.read_challenge(challenge) == Answer::member);
  REQUIRE(acceptor.read_claim(dialler.claim(5)));
  CHECK(acceptor.replaces() == 5);
  CHECK(acceptor.id() == dialler.id());

  AcceptorHandshake later(kAcceptor);
  REQUIRE(later.read_hello(dialler.hello()) == Answer::member);
  CHECK_FALSE(later.read_claim(dialler.claim(5)));
  CHECK(DiallerHandshake(kDialler, 1, kSomeLane).read_challenge(challenge) == Answer::other_secret);
}

TEST_CASE("a hello from outside the job's ranks or lanes is a stranger's") {
  const auto answer_to = [](MemberId from, LaneId lane) {
    Identity identity = kDialler;
    identity.self = from;
    const DiallerHandshake dialler(identity, 1, {.control = false, .lane = lane});
    return AcceptorHandshake(kAcceptor).read_hello(dialler.hello());
  };
  CHECK(answer_to(3, LaneId::messages) == Answer::member);
  CHECK(answer_to(3, LaneId{2}) == Answer::stranger);
  const DiallerHandshake on_no_rail(kDialler, 1, {.control = false, .rail = kMostRails});
  CHECK(AcceptorHandshake(kAcceptor).read_hello(on_no_rail.hello()) == Answer::stranger);
  for (const MemberId from : {-1, 1, 4})
    CHECK(answer_to(from, LaneId::messages) == Answer::stranger);
}

TEST_CASE("frames survive any fragmentation") {
  std::mt19937 random(GENERATE(range(0, 20)));
  std::vector<std::string> sent;
  std::string stream;
  for (int i = 0; i < 50; ++i) {
    append_frame(stream, sent.emplace_back(random() % 40, static_cast<char>(i)));
  }

  FrameReader reader;
  std::vector<std::string> received;
  for (size_t at = 0, size = 0; at < stream.size(); at += size) {
    size = random() % 60;
    reader.feed(std::string_view(stream).substr(at, size));
    while (const auto frame = reader.next()) received.emplace_back(*frame);
  }
  CHECK(received == sent);
}

}  // namespace convoke::network
