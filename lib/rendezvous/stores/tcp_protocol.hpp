// What Convoke's own store and its clients have in common. After the handshake, each request and
// each reply is one frame.
#pragma once

#include "network/race.hpp"
#include "rendezvous/secret.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/store.hpp"

namespace convoke::tcp_store {

inline constexpr size_t kLargestFrame = kLongestKey + kLargestValue + 64;

// Where the store is, and what it demands.
struct Access {
  explicit Access(const JoinOptions& options);

  // Ranks on one host meet on loopback, whatever name they were given.
  StoreAddress address;
  Secret secret;
  network::Credentials credentials;

  // A clause about the other end, with the cure.
  std::string explain(const network::Greeting& refusal) const;

  std::vector<network::Route> routes() const;
};

// A store that is served over TCP also has a Unix socket, where its own user needs no TLS.
std::string local_name_of(const StoreAddress& address);

struct Request {
  enum class Verb : uint8_t { set, get, remove };

  // Throws if it breaks a limit.
  static Request decode(std::string_view frame);
  std::string encode() const;

  Verb verb = Verb::get;
  std::string key;
  std::string value;     // set
  uint32_t wait_ms = 0;  // get
};

struct Reply {
  static Reply decode(std::string_view frame);
  std::string encode() const;

  // The server keeps only a few connections open. The other clients cannot wait for a key, and
  // hang up whenever they pause.
  bool may_stay = false;
  std::optional<std::string> value;
};

}  // namespace convoke::tcp_store
