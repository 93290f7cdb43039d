#include "rendezvous/stores/tcp_protocol.hpp"

#include "base/wire.hpp"
#include "rendezvous/stores/store.hpp"

namespace convoke::tcp_store {

StoreAddress effective_address(const JoinOptions& options) {
  StoreAddress address = *options.store;
  if (options.local && !address.implies_one_host()) address.host = "127.0.0.1";
  return address;
}

std::string make_greeting(std::string_view secret) {
  return std::string(kMagic) +
         WireWriter().put(kWireVersion).put<uint8_t>(secret.empty() ? 0 : 1).bytes() +
         random_bytes(kNonceBytes);
}

bool may_be_greeting(std::string_view bytes) {
  return kMagic.starts_with(bytes.substr(0, kMagic.size()));
}

std::string incompatibility(std::string_view greeting, std::string_view secret) {
  WireReader reader(greeting);
  reader.take(kMagic.size());
  if (const auto version = reader.get<uint32_t>(); version != kWireVersion) {
    return text("it speaks wire version {} instead of {}, so it needs the same release of Convoke",
                version, kWireVersion);
  }
  const bool has_secret = reader.get<uint8_t>() != 0;
  if (has_secret && secret.empty()) return "it has a CONVOKE_SECRET, and this side has none";
  if (!has_secret && !secret.empty()) return "it has no CONVOKE_SECRET, and this side has one";
  return "";
}

std::string make_proof(Side side, std::string_view secret, std::string_view server_greeting,
                       std::string_view client_greeting) {
  if (secret.empty()) return std::string(kHmacBytes, '\0');
  WireWriter transcript;
  transcript.put_string("store").put(side).put_string(server_greeting).put_string(client_greeting);
  return hmac_sha256(secret, transcript.bytes());
}

std::string encode(const Request& request) {
  WireWriter header;
  header.put(request.verb).put(request.wait_ms);
  header.put<uint32_t>(request.key.size()).put<uint32_t>(request.value.size());
  return std::string(header.bytes()).append(request.key).append(request.value);
}

std::optional<Request> take_request(std::string_view& bytes) {
  constexpr size_t kHeaderBytes = sizeof(Verb) + 3 * sizeof(uint32_t);
  if (bytes.size() < kHeaderBytes) return std::nullopt;
  WireReader reader(bytes);
  Request request;
  request.verb = reader.get<Verb>();
  request.wait_ms = reader.get<uint32_t>();
  const size_t key_size = reader.get<uint32_t>();
  const size_t value_size = reader.get<uint32_t>();
  if (request.verb < Verb::set || request.verb > Verb::remove) refuse("its request is unknown");
  if (key_size > kLongestKey) refuse("its key has more than {} bytes", kLongestKey);
  if (value_size > kLargestGuestValue)
    refuse("its value has more than {} bytes", kLargestGuestValue);

  if (reader.remaining() < key_size + value_size) return std::nullopt;
  request.key = reader.take(key_size);
  request.value = reader.take(value_size);
  bytes.remove_prefix(bytes.size() - reader.remaining());
  return request;
}

}  // namespace convoke::tcp_store
