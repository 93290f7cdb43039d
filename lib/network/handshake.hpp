// The four fixed-size messages that open every connection. Nothing here does I/O.
//
//   hello      dialler   version, job, both members, purpose, a nonce
//   challenge  acceptor  version, answer, a nonce, proof of the secret
//   claim      dialler   proof of the secret; sent on one socket at a time
//   verdict    acceptor  whether this socket is the purpose's one connection
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "membership/membership.hpp"
#include "rendezvous/auth.hpp"
#include "rendezvous/stores/meeting.hpp"

namespace convoke::network {

struct Identity {
  JobId job = {};
  MemberId self = 0;
  int size = 0;
  std::string secret;
};

// Whom a hello or a challenge came from.
enum class Answer : uint8_t {
  member,
  stranger,
  other_version,
  other_job,
  other_rank,
  other_secret
};

enum class Verdict : uint8_t { accepted, duplicate, no_segment };

// Both ends know a connection by the same random number.
using ConnectionId = uint64_t;

// A hello or a challenge. In every version it starts with a magic word and the wire version.
struct Opening {
  // Whether reading more would be pointless: the message is whole, or is not of this version.
  bool is_complete(std::string_view bytes) const;

  std::string_view magic;
  size_t size;
};

inline constexpr Opening kHello = {"CONVOKE?", 49 + kNonceBytes};
inline constexpr Opening kChallenge = {"CONVOKE!", 13 + kNonceBytes + kHmacBytes};
inline constexpr size_t kClaimSize = sizeof(ConnectionId) + kHmacBytes;

class DiallerHandshake {
 public:
  DiallerHandshake(const Identity& identity, MemberId peer, Purpose purpose);

  const std::string& hello() const { return hello_; }
  Answer read_challenge(std::string_view bytes);

  // `replaces` is the last control link that this end had with the peer, or 0.
  std::string claim(ConnectionId replaces) const;

  ConnectionId id() const;

 private:
  const Identity* identity_;
  std::string hello_;
  std::string acceptor_nonce_;
};

class AcceptorHandshake {
 public:
  explicit AcceptorHandshake(const Identity& identity) : identity_(&identity) {}

  Answer read_hello(std::string_view bytes);
  std::string challenge(Answer answer) const;

  // Whether the dialler has proved itself.
  bool read_claim(std::string_view bytes);

  MemberId peer() const { return peer_; }
  Purpose purpose() const { return purpose_; }
  ConnectionId replaces() const { return replaces_; }
  ConnectionId id() const;

 private:
  const Identity* identity_;
  std::string hello_;
  std::string nonce_ = std::string(kNonceBytes, '\0');
  MemberId peer_ = -1;
  Purpose purpose_;
  ConnectionId replaces_ = 0;
};

}  // namespace convoke::network
