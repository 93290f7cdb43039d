#include "network/handshake.hpp"

#include "base/wire.hpp"
#include "network/path_source.hpp"

namespace convoke::network {
namespace {

WireWriter start_message(const Opening& opening) {
  WireWriter writer;
  for (const char letter : opening.magic) writer.put(letter);
  writer.put(kWireVersion);
  return writer;
}

size_t prefix_size(const Opening& opening) { return opening.magic.size() + sizeof kWireVersion; }

Answer check_prefix(const Opening& opening, std::string_view bytes) {
  if (!bytes.starts_with(opening.magic) || bytes.size() < prefix_size(opening)) {
    return Answer::stranger;
  }
  WireReader reader(bytes.substr(opening.magic.size()));
  if (reader.get<uint32_t>() != kWireVersion) return Answer::other_version;
  return bytes.size() == opening.size ? Answer::member : Answer::stranger;
}

// The hello binds a proof to the job, members, purpose and version, and the two nonces bind it to
// this connection. The statement keeps one end's proof from serving as the other's.
std::string prove(const Identity& identity, std::string_view statement, std::string_view hello,
                  std::string_view nonce) {
  std::string proof(kHmacBytes, '\0');
  if (identity.secret.empty()) return proof;
  WireWriter transcript;
  transcript.put_string(statement).put_string(hello).put_string(nonce);
  return hmac_sha256(identity.secret, transcript.bytes());
}

std::string signed_claim(const Identity& identity, ConnectionId replaces, std::string_view hello,
                         std::string_view nonce) {
  const std::string body = WireWriter().put(replaces).bytes();
  return body + prove(identity, "claim" + body, hello, nonce);
}

ConnectionId id_of(std::string_view hello) {
  return WireReader(hello.substr(kHello.size - kNonceBytes)).get<ConnectionId>();
}

}  // namespace

bool Opening::is_complete(std::string_view bytes) const {
  if (!magic.starts_with(bytes.substr(0, magic.size()))) return true;
  return bytes.size() >= size || check_prefix(*this, bytes) == Answer::other_version;
}

DiallerHandshake::DiallerHandshake(const Identity& identity, MemberId peer, Purpose purpose)
    : identity_(&identity) {
  WireWriter writer = start_message(kHello);
  for (const uint8_t byte : identity.job) writer.put(byte);
  writer.put<int32_t>(identity.self).put<int32_t>(peer);
  writer.put<uint8_t>(purpose.control).put(purpose.group).put(purpose.lane);
  writer.put(purpose.rail).put(purpose.flow);
  writer.put<uint8_t>(!identity.secret.empty());
  hello_ = writer.bytes() + random_bytes(kNonceBytes);
}

Answer DiallerHandshake::read_challenge(std::string_view bytes) {
  if (const Answer answer = check_prefix(kChallenge, bytes); answer != Answer::member) {
    return answer;
  }
  WireReader reader(bytes.substr(prefix_size(kChallenge)));
  const auto answer = reader.get<Answer>();
  if (answer > Answer::other_secret) return Answer::stranger;
  if (answer != Answer::member) return answer;

  acceptor_nonce_ = reader.take(kNonceBytes);
  const std::string expected = prove(*identity_, "challenge", hello_, acceptor_nonce_);
  return equal_in_constant_time(reader.take(kHmacBytes), expected) ? Answer::member
                                                                   : Answer::other_secret;
}

std::string DiallerHandshake::claim(ConnectionId replaces) const {
  return signed_claim(*identity_, replaces, hello_, acceptor_nonce_);
}

ConnectionId DiallerHandshake::id() const { return id_of(hello_); }

Answer AcceptorHandshake::read_hello(std::string_view bytes) {
  if (const Answer answer = check_prefix(kHello, bytes); answer != Answer::member) return answer;
  WireReader reader(bytes.substr(prefix_size(kHello)));
  JobId job;
  for (uint8_t& byte : job) byte = reader.get<uint8_t>();
  const auto from = reader.get<int32_t>();
  const auto to = reader.get<int32_t>();
  const bool control = reader.get<uint8_t>() != 0;
  const Purpose purpose = {control, reader.get<GroupId>(), reader.get<LaneId>(),
                           reader.get<uint8_t>(), reader.get<uint8_t>()};
  const bool has_secret = reader.get<uint8_t>() != 0;

  if (job != identity_->job) return Answer::other_job;
  if (to != identity_->self) return Answer::other_rank;
  if (from < 0 || from >= identity_->size || from == to) return Answer::stranger;
  if (control ? purpose != Purpose() : purpose.lane > LaneId::messages) return Answer::stranger;
  if (purpose.rail >= kMostRails) return Answer::stranger;
  if (has_secret == identity_->secret.empty()) return Answer::other_secret;

  hello_ = bytes;
  nonce_ = random_bytes(kNonceBytes);
  peer_ = from;
  purpose_ = purpose;
  return Answer::member;
}

std::string AcceptorHandshake::challenge(Answer answer) const {
  const std::string proof = answer == Answer::member
                                ? prove(*identity_, "challenge", hello_, nonce_)
                                : std::string(kHmacBytes, '\0');
  return start_message(kChallenge).put(answer).bytes() + nonce_ + proof;
}

bool AcceptorHandshake::read_claim(std::string_view bytes) {
  if (hello_.empty() || bytes.size() != kClaimSize) return false;
  replaces_ = WireReader(bytes).get<ConnectionId>();
  return equal_in_constant_time(bytes, signed_claim(*identity_, replaces_, hello_, nonce_));
}

ConnectionId AcceptorHandshake::id() const { return id_of(hello_); }

}  // namespace convoke::network
