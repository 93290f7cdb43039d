#include "network/handshake.hpp"

#include "base/hash.hpp"
#include "base/random.hpp"
#include "os/unix_socket_facts.hpp"

namespace convoke::network {
namespace {

constexpr std::string_view kMagic = "CNVKSTOR";
constexpr size_t kPrefixBytes = kMagic.size() + sizeof kWireVersion;
constexpr char kTlsHandshakeRecord = 22;
constexpr size_t kTlsHeaderBytes = 5;
constexpr Duration kLongestSilence = std::chrono::seconds(1);

Greeting greeting_for(const Credentials& own, bool is_own_user) {
  return {.job = own.job,
          .listener = own.listener,
          .authenticates = own.authenticates,
          .key_hash = is_own_user && own.own_user_needs_key ? mix(0, own.key) : 0};
}

Greeting answer_to(const Greeting& theirs, const Greeting& own) {
  if (theirs.answer != Answer::accepted) return {theirs.answer, theirs.version};
  if (theirs.job != own.job) return {Answer::other_job};
  if (theirs.listener != own.listener) return {Answer::other_rank};
  if (theirs.authenticates != own.authenticates) return {Answer::other_authentication};
  return {theirs.key_hash == own.key_hash ? Answer::accepted : Answer::other_key};
}

// It stops at the first byte that shows another program or another version.
Async<Greeting> read_greeting(Stream& stream, Time until, std::string_view start) {
  std::string bytes(start);
  while (bytes.size() < kPrefixBytes && kMagic.starts_with(bytes.substr(0, kMagic.size()))) {
    bytes += co_await stream.read_some(kPrefixBytes - bytes.size(), until);
  }
  if (bytes == Greeting().encode().substr(0, kPrefixBytes)) {
    bytes += co_await stream.read(Greeting::kBytes - kPrefixBytes, until);
  }
  co_return Greeting::decode(bytes);
}

// A refusal normally follows TLS's alert. If it came in place of one, libssl has consumed its first
// bytes as a record's header.
Async<Greeting> read_refusal(Stream& stream, Time until) try {
  const char next = co_await stream.peek(until);
  const size_t taken = next == kMagic[kTlsHeaderBytes] ? kTlsHeaderBytes : 0;
  const Greeting refusal = co_await read_greeting(stream, until, kMagic.substr(0, taken));
  co_return refusal.answer == Answer::accepted ? Greeting{Answer::other_program} : refusal;
} catch (const BrokenStream&) {
  co_return Greeting{Answer::other_program};
}

// A rank of release 1.0.0 waits for the store to speak first. Greeting it lets both ends report
// that their versions differ, where they would otherwise hang.
Async<Greeting> greet_first(Stream& stream, Time until) {
  const Greeting own = {Answer::try_again};
  co_await stream.write(own.encode(), until);
  const Greeting theirs = co_await read_greeting(stream, until, "");
  co_return theirs.answer == Answer::other_version ? theirs : own;
}

// Takes the handshake as far as it goes without input.
Async<Tls::Progress> advance_tls(Stream& stream, Time until) {
  Tls::Progress progress = stream.tls->handshake();
  while (progress == Tls::Progress::wants_room && Clock::now() < until) {
    co_await stream.watch().until_writable(until);
    progress = stream.tls->handshake();
  }
  if (progress == Tls::Progress::closed) {
    throw BrokenStream{BrokenStream::Cause::closed, "it closed the connection"};
  }
  co_return progress;
}

Async<Greeting> accept_tls(Stream& stream, const Credentials& credentials, Time until,
                           const std::function<void()>& on_identified) {
  const auto outcome = std::make_shared<Greeting>(Greeting{Answer::other_program});
  stream.tls = std::make_unique<Tls>(stream.fd(), [outcome, credentials](std::string_view name) {
    *outcome = answer_to(Greeting::decode(from_hex(name)), greeting_for(credentials, false));
    return outcome->answer == Answer::accepted ? credentials.key : "";
  });
  while (true) {
    const Tls::Progress progress = co_await advance_tls(stream, until);
    if (progress == Tls::Progress::done) co_return *outcome;
    if (progress != Tls::Progress::wants_input) break;
    if (outcome->answer == Answer::accepted) on_identified();
    co_await stream.peek(until);
  }
  stream.tls.reset();
  if (outcome->answer == Answer::accepted) outcome->answer = Answer::other_key;
  co_return *outcome;
}

}  // namespace

Greeting Greeting::decode(std::string_view bytes) {
  if (!bytes.starts_with(kMagic) || bytes.size() < kPrefixBytes) return {Answer::other_program};
  const auto version = deserialize<uint32_t>(bytes.substr(kMagic.size()));
  if (version != kWireVersion) return {Answer::other_version, version};
  if (bytes.size() != kBytes) return {Answer::other_program};
  const auto greeting = deserialize<Greeting>(bytes.substr(kMagic.size()));
  return greeting.answer <= Answer::other_key ? greeting : Greeting{Answer::other_program};
}

std::string Greeting::encode() const {
  std::string bytes = std::string(kMagic) + serialize(*this);
  bytes.resize(kBytes);
  return bytes;
}

std::string Greeting::explain() const {
  switch (answer) {
    case Answer::accepted:
      return "";
    case Answer::try_again:
      return "closed without an answer";
    case Answer::other_program:
      return "another program listens there";
    case Answer::other_version:
      return text(
          "it speaks wire version {} instead of {}, so it needs the same release of Convoke",
          version, kWireVersion);
    case Answer::other_job:
      return "it belongs to another job";
    case Answer::other_rank:
      return "another rank of this job listens there";
    case Answer::other_authentication:
      return "its CONVOKE_AUTHENTICATION differs, and every rank needs the same";
    case Answer::other_key:
      break;
  }
  return "it has a different secret";
}

Async<Greeting> handshake_as_dialler(Stream& stream, const Credentials& credentials, Time until) {
  const bool is_own_user = os::leads_to_own_user(stream.fd());
  const std::string greeting = greeting_for(credentials, is_own_user).encode();
  if (is_own_user) {
    co_await stream.write(greeting, until);
    co_return co_await read_greeting(stream, until, "");
  }

  // Without a key, a random one still lets both ends learn why they cannot connect.
  const std::string key = credentials.key.empty() ? random_bytes(32) : credentials.key;
  stream.tls = std::make_unique<Tls>(stream.fd(), to_hex(greeting), key);
  while (true) {
    const Tls::Progress progress = co_await advance_tls(stream, until);
    if (progress == Tls::Progress::done) co_return Greeting();
    if (progress != Tls::Progress::wants_input) break;
    co_await stream.peek(until);
  }
  stream.tls.reset();
  co_return co_await read_refusal(stream, std::min(until, from_now(kLongestSilence)));
}

Async<Greeting> handshake_as_acceptor(Stream& stream, const Credentials& credentials, Time until,
                                      const std::function<void()>& on_identified) {
  const bool is_own_user = os::leads_to_own_user(stream.fd());
  if (is_own_user) on_identified();

  // A connection that closes without sending anything is normal, since ranks probe each other that
  // way.
  const bool is_store = credentials.listener == kStoreListener;
  const Time first_byte_by = is_store ? from_now(kLongestSilence) : until;
  const std::optional<char> first = co_await stream.try_peek(first_byte_by);
  if (!first && is_store && !stream.has_closed()) co_return co_await greet_first(stream, until);
  if (!first) co_return Greeting{Answer::try_again};

  Greeting outcome;
  if (first == kTlsHandshakeRecord) {
    outcome = co_await accept_tls(stream, credentials, until, on_identified);
    if (outcome.answer == Answer::accepted) co_return outcome;
  } else {
    const Greeting theirs = co_await read_greeting(stream, until, "");
    outcome = answer_to(theirs, greeting_for(credentials, is_own_user));
    if (outcome.answer == Answer::accepted && !is_own_user) outcome.answer = Answer::other_key;
  }
  std::string reply = outcome.encode();
  if (outcome.answer != Answer::other_program) stream.write_now(reply);
  co_return outcome;
}

}  // namespace convoke::network
