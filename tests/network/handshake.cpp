// What an acceptor and a dialler make of those who are not what they expect.
#include <fcntl.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <thread>

#include "network/path_source.hpp"
#include "rig.hpp"
#include "support/catch.hpp"

namespace convoke::network {
namespace {

const Credentials kAcceptor = {7, 1, true, "sesame"};

// Both ends of a connection.
struct Wire {
  explicit Wire(bool is_local) {
    os::Descriptor near;
    os::Descriptor far;
    if (is_local) {
      int ends[2];
      REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
      near = os::Descriptor(ends[0]);
      far = os::Descriptor(ends[1]);
    } else {
      const HeldPort port(HeldPort::Manner::silent);
      near = connect_to_loopback(port.port);
      far = os::Descriptor(::accept(port.socket.get(), nullptr, nullptr));
    }
    for (const int end : {near.get(), far.get()}) ::fcntl(end, F_SETFL, O_NONBLOCK);
    dialler.emplace(rig.loop, std::move(near));
    acceptor.emplace(rig.loop, std::move(far));
  }

  Async<> accept(Credentials credentials) {
    const std::function<void()> ignore = [] {};
    admitted = co_await handshake_as_acceptor(*acceptor, credentials, kNever, ignore);
  }

  Greeting shake_hands(const Credentials& offered, const Credentials& demanded) {
    const Task task = rig.loop.spawn(accept(demanded));
    const Greeting answer = rig.await(handshake_as_dialler(*dialler, offered, kNever));
    rig.run_until([&] { return admitted.has_value(); });
    return answer;
  }

  Greeting answer_to(std::string bytes, const Credentials& demanded) {
    const Task task = rig.loop.spawn(accept(demanded));
    dialler->write_now(bytes);
    rig.run_until([&] { return admitted.has_value(); });
    return *admitted;
  }

  Rig rig{0, Placement::apart};
  std::optional<Stream> dialler;
  std::optional<Stream> acceptor;
  std::optional<Greeting> admitted;
};

std::string greeting_of_release_1(size_t size) {
  std::string bytes = "CNVKSTOR" + WireWriter().put<uint32_t>(1).bytes();
  bytes.resize(size);
  return bytes;
}

// Serves TLS 1.3 with a certificate of its own making, and no pre-shared key.
bool serve_with_certificate(int socket) {
  EVP_PKEY* key = EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519");
  X509* certificate = X509_new();
  X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 1000);
  X509_set_pubkey(certificate, key);
  X509_sign(certificate, key, nullptr);
  SSL_CTX* context = SSL_CTX_new(TLS_server_method());
  SSL_CTX_set1_groups_list(context, "X25519");
  const bool is_set_up = SSL_CTX_use_cert_and_key(context, certificate, key, nullptr, 1) == 1;
  SSL* ssl = SSL_new(context);
  SSL_set_fd(ssl, socket);
  ::fcntl(socket, F_SETFL, 0);
  const bool was_refused = SSL_accept(ssl) != 1 && SSL_get_current_cipher(ssl) != nullptr;
  SSL_free(ssl);
  SSL_CTX_free(context);
  X509_free(certificate);
  EVP_PKEY_free(key);
  return is_set_up && was_refused;
}

}  // namespace

TEST_CASE("both ends learn what differs") {
  const auto [offered, answer] = GENERATE(table<Credentials, Answer>({
      {kAcceptor, Answer::accepted},
      {{8, 1, true, "sesame"}, Answer::other_job},
      {{7, 2, true, "sesame"}, Answer::other_rank},
      {{7, 1, false, "anyone"}, Answer::other_authentication},
      {{7, 1, true, "barley"}, Answer::other_key},
      {{7, 1, true, ""}, Answer::other_key},
  }));
  const bool is_local = GENERATE(false, true);
  Wire wire(is_local);
  CHECK(wire.shake_hands(offered, kAcceptor).answer == answer);
  CHECK(wire.admitted->answer == answer);
  CHECK((wire.dialler->tls != nullptr) == (answer == Answer::accepted && !is_local));
}

TEST_CASE("without a key, only a user's own processes get through") {
  const Credentials keyless = {7, 1};
  CHECK(Wire(true).shake_hands(keyless, keyless).answer == Answer::accepted);
  CHECK(Wire(false).shake_hands(keyless, keyless).answer == Answer::other_key);
}

TEST_CASE("a plain greeting admits nobody over TCP") {
  const std::string greeting = Greeting{.job = 7, .listener = 1}.encode();
  CHECK(Wire(false).answer_to(greeting, kAcceptor).answer == Answer::other_key);
  CHECK(Wire(false).answer_to(greeting, {7, 1}).answer == Answer::other_key);
}

TEST_CASE("a recorded handshake cannot be replayed") {
  Wire first(false);
  std::string recording;
  const Task task = first.rig.loop.spawn(first.accept(kAcceptor));
  const std::string identity = to_hex(Greeting{.job = 7, .listener = 1}.encode());
  Tls dialler(first.dialler->fd(), identity, "sesame");
  first.rig.run_until([&] {
    dialler.handshake();
    char bytes[4096];
    const ssize_t size = ::recv(first.acceptor->fd(), bytes, sizeof bytes, MSG_PEEK);
    if (size > 0 && !recording.ends_with({bytes, static_cast<size_t>(size)}))
      recording.append(bytes, size);
    return first.admitted.has_value();
  });
  REQUIRE(first.admitted->answer == Answer::accepted);
  CHECK(Wire(false).answer_to(recording, kAcceptor).answer == Answer::other_key);
}

TEST_CASE("a certificate is no proof of the key") {
  Wire wire(false);
  bool was_refused = false;
  std::thread server([&] {
    was_refused = serve_with_certificate(wire.acceptor->fd());
    ::shutdown(wire.acceptor->fd(), SHUT_RDWR);
  });
  CHECK(wire.rig.await(handshake_as_dialler(*wire.dialler, kAcceptor, kNever)).answer ==
        Answer::other_program);
  server.join();
  CHECK(was_refused);
}

TEST_CASE("release 1.0.0 and this one learn each other's version at a store") {
  const Credentials store = {.key = "sesame"};
  Wire wire(GENERATE(false, true));
  Greeting outcome;
  SECTION("its store speaks first") {
    std::string greeting = greeting_of_release_1(29);
    wire.acceptor->write_now(greeting);
    outcome = wire.rig.await(handshake_as_dialler(*wire.dialler, store, kNever));
  }
  SECTION("its client waits to be greeted") {
    const Task task = wire.rig.loop.spawn(wire.accept(store));
    CHECK(wire.rig.await(wire.dialler->read(12, kNever)) == Greeting().encode().substr(0, 12));
    std::string introduction = greeting_of_release_1(61);
    wire.dialler->write_now(introduction);
    wire.rig.run_until([&] { return wire.admitted.has_value(); });
    outcome = *wire.admitted;
  }
  CHECK_THAT(outcome.explain(), contains("wire version 1 instead of"));
}

TEST_CASE("a claim from outside the job's ranks or lanes gets nothing") {
  const auto is_taken = [](MemberId from, Purpose purpose, bool is_meeting = false) {
    const Identity acceptor = {.self = 1, .size = 4, .is_meeting = is_meeting};
    return Claim::decode(serialize(Claim{{from, purpose}}), acceptor).has_value();
  };
  CHECK(is_taken(3, kLane));
  CHECK(is_taken(3, kControl, true));
  CHECK_FALSE(is_taken(3, kLane, true));
  CHECK_FALSE(is_taken(3, {.control = false, .lane = LaneId{2}}));
  CHECK_FALSE(is_taken(3, {.control = false, .rail = kMostRails}));
  for (const MemberId from : {-1, 1, 4}) CHECK_FALSE(is_taken(from, kLane));
}

}  // namespace convoke::network
