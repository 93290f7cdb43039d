// What the TCP store's server and clients say, without any I/O.
//
//   server: greeting              client: greeting, proof        server: admitted (1 byte), proof
//   client: requests              server: a reply to each `get`, and to nothing else
//
// A proof is an HMAC over both greetings, or zeros without a secret. Greetings keep their layout in
// every wire version.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "network/join_options.hpp"
#include "rendezvous/auth.hpp"
#include "rendezvous/stores/address.hpp"

namespace convoke::tcp_store {

// Where the store is: ranks on one host meet on loopback, whatever name they were given.
StoreAddress effective_address(const JoinOptions& options);

inline constexpr std::string_view kMagic = "CNVKSTOR";
inline constexpr size_t kGreetingBytes = kMagic.size() + sizeof(uint32_t) + 1 + kNonceBytes;
inline constexpr size_t kIntroductionBytes = kGreetingBytes + kHmacBytes;
inline constexpr size_t kAdmissionBytes = 1 + kHmacBytes;

std::string make_greeting(std::string_view secret);

// Whether these first bytes, however few, could start a greeting.
bool may_be_greeting(std::string_view bytes);

// Why the sender of a greeting cannot work with this rank, as a clause about "it", or "".
std::string incompatibility(std::string_view greeting, std::string_view secret);

inline constexpr std::string_view kWrongSecret = "it has a different CONVOKE_SECRET";

enum class Side : uint8_t { server, client };

std::string make_proof(Side side, std::string_view secret, std::string_view server_greeting,
                       std::string_view client_greeting);

enum class Verb : uint8_t { set = 1, get, remove };

struct Request {
  Verb verb = Verb::get;
  std::string_view key;
  std::string_view value;  // set
  uint32_t wait_ms = 0;    // get
};

std::string encode(const Request& request);

// Takes a whole request off the front of `bytes`, if there is one. It throws as soon as a header
// breaks a limit.
std::optional<Request> take_request(std::string_view& bytes);

// A reply is a 32-bit length and the value, or kAbsent alone.
inline constexpr uint32_t kAbsent = UINT32_MAX;

}  // namespace convoke::tcp_store
