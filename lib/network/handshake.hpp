// The handshake that opens every connection, to a rank or to Convoke's store.
//
// The dialler's greeting names the wire version, the job and the listener that it wants. It travels
// as the identity of TLS 1.3's pre-shared key, and both ends then prove that they hold the key. On
// a Unix socket whose ends belong to one user, the kernel authenticates them, and they exchange
// greetings without TLS.
//
// An acceptor that refuses says why in a plain-text greeting. Anyone could forge that, so it can
// only end an attempt.
#pragma once

#include "base/serialize.hpp"
#include "network/stream.hpp"

namespace convoke::network {

inline constexpr int32_t kStoreListener = -1;

// What the two ends must have in common.
struct Credentials {
  uint64_t job = 0;
  int32_t listener = kStoreListener;  // or a member's id
  bool authenticates = true;
  std::string key;  // without one, only this user's processes on this host get through
  bool own_user_needs_key = true;
};

enum class Answer : uint8_t {
  accepted,
  try_again,
  other_program,
  other_version,
  other_job,
  other_rank,
  other_authentication,
  other_key,
};

// Its size, its first word and the place of its version are the same in every release.
struct Greeting {
  static constexpr size_t kBytes = 61;

  static Greeting decode(std::string_view bytes);
  std::string encode() const;
  void fields(auto& io) { io(version, answer, job, listener, authenticates, key_hash); }

  // Why there is no connection, as a clause about the other end.
  std::string explain() const;

  Answer answer = Answer::accepted;
  uint32_t version = kWireVersion;
  uint64_t job = 0;
  int32_t listener = 0;
  bool authenticates = true;
  uint64_t key_hash = 0;  // only between processes of one user
};

// The dialler's part. It returns the acceptor's answer, or throws BrokenStream.
Async<Greeting> handshake_as_dialler(Stream& stream, const Credentials& credentials, Time until);

// The acceptor's part. It returns its own answer, with the dialler's version, or throws
// BrokenStream. `on_identified` runs once the dialler has named the right job and listener, or has
// turned out to be this user's.
Async<Greeting> handshake_as_acceptor(Stream& stream, const Credentials& credentials, Time until,
                                      const std::function<void()>& on_identified);

}  // namespace convoke::network
