// Feeds a stranger's bytes to both ends of the handshake, one at a time, and to the card's parser.
#include "network/handshake.hpp"

#include <cstdlib>

#include "network/card.hpp"
#include "network/path_source.hpp"

namespace {

using namespace convoke;
using namespace convoke::network;

void require(bool condition) {
  if (!condition) std::abort();
}

std::string_view opening_of(const Opening& opening, std::string_view bytes) {
  size_t size = 0;
  while (size < bytes.size() && !opening.is_complete(bytes.substr(0, size))) ++size;
  require(size <= opening.size);
  return bytes.substr(0, size);
}

void accept_from(const Identity& identity, std::string_view bytes) {
  AcceptorHandshake acceptor(identity);
  const std::string_view hello = opening_of(kHello, bytes);
  const Answer answer = acceptor.read_hello(hello);
  require(acceptor.challenge(answer).size() == kChallenge.size);
  if (answer == Answer::member) {
    require(acceptor.peer() >= 0 && acceptor.peer() < identity.size);
    require(acceptor.peer() != identity.self && acceptor.purpose().lane <= LaneId::messages);
    require(acceptor.purpose().rail < kMostRails);
  }
  if (acceptor.read_claim(bytes.substr(hello.size(), kClaimSize))) {
    require(answer == Answer::member && identity.secret.empty());
  }
}

void dial_to(const Identity& identity, std::string_view bytes) {
  DiallerHandshake dialler(identity, 0, {});
  if (dialler.read_challenge(opening_of(kChallenge, bytes)) != Answer::member) return;
  require(identity.secret.empty() && dialler.claim(0).size() == kClaimSize);
}

void read_card(std::string_view bytes) {
  try {
    const std::string encoded = encode_card(decode_card(bytes, 1));
    require(encode_card(decode_card(encoded, 1)) == encoded);
  } catch (const Error& error) {
    require(error.ranks_at_fault == std::vector{1});
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  for (const char* secret : {"", "sesame"}) {
    const Identity identity = {.self = 1, .size = 4, .secret = secret};
    accept_from(identity, bytes);
    dial_to(identity, bytes);
  }
  read_card(bytes);
  return 0;
}
