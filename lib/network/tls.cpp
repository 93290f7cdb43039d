#include "network/tls.hpp"

#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <mutex>
#include <shared_mutex>

#include "base/error.hpp"

namespace convoke::network {
namespace {

void check(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  fail(CONVOKE_ERROR_SYSTEM, "libssl cannot set up TLS 1.3: {}",
       reason != nullptr ? reason : "no reason given");
}

int socket_of(BIO* bio) { return *static_cast<const int*>(BIO_get_data(bio)); }

// libssl's own socket BIO would raise SIGPIPE.
int send_to_socket(BIO* bio, const char* bytes, int size) {
  const ssize_t sent = ::send(socket_of(bio), bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
  BIO_clear_retry_flags(bio);
  if (sent < 0 && errno == EAGAIN) BIO_set_retry_write(bio);
  return static_cast<int>(sent);
}

int receive_from_socket(BIO* bio, char* buffer, int size) {
  const ssize_t received = ::recv(socket_of(bio), buffer, size, MSG_DONTWAIT);
  BIO_clear_retry_flags(bio);
  if (received < 0 && errno == EAGAIN) BIO_set_retry_read(bio);
  return static_cast<int>(received);
}

long control_socket(BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
  return command == BIO_CTRL_FLUSH ? 1 : 0;
}

}  // namespace

// Never destroyed, since the library's threads run until the process ends.
struct Tls::Library {
  static Library& instance() {
    static Library& library = *new Library;
    return library;
  }

  Library() {
    check(OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1);
    // If the program started libssl first, libssl frees its tables at exit all the same.
    OPENSSL_atexit([] { instance().close(); });

    // The cipher and the curve are the quickest that TLS 1.3 has, whatever the system prefers.
    context = SSL_CTX_new(TLS_method());
    check(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
          SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") == 1 &&
          SSL_CTX_set1_groups_list(context, "X25519:P-256") == 1);
    SSL_CTX_set_psk_client_callback(context, offer_key);
    SSL_CTX_set_psk_server_callback(context, find_key);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);

    socket_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "convoke socket");
    check(socket_method != nullptr);
    BIO_meth_set_write(socket_method, send_to_socket);
    BIO_meth_set_read(socket_method, receive_from_socket);
    BIO_meth_set_ctrl(socket_method, control_socket);
  }

  // The wait is bounded, since a forked child may have inherited the lock.
  void close() {
    const std::unique_lock lock(tables, std::chrono::system_clock::now() + std::chrono::seconds(1));
    is_closed = true;
  }

  static unsigned find_key(SSL* ssl, const char* identity, unsigned char* psk, unsigned room) {
    const std::string key = static_cast<Tls*>(SSL_get_app_data(ssl))->find_key_(identity);
    if (key.empty() || room < SHA256_DIGEST_LENGTH) return 0;
    SHA256(reinterpret_cast<const unsigned char*>(key.data()), key.size(), psk);
    return SHA256_DIGEST_LENGTH;
  }

  static unsigned offer_key(SSL* ssl, const char* /*hint*/, char* identity, unsigned identity_room,
                            unsigned char* psk, unsigned room) {
    const std::string& own = static_cast<Tls*>(SSL_get_app_data(ssl))->identity_;
    identity[own.copy(identity, identity_room - 1)] = '\0';
    return find_key(ssl, identity, psk, room);
  }

  SSL_CTX* context;
  BIO_METHOD* socket_method;

  // Opening, shaking hands and freeing use libssl's tables. Reading and writing do not.
  std::shared_timed_mutex tables;
  bool is_closed = false;
};

void Tls::start_library() { Library::instance(); }

Tls::Tls(int socket, std::string identity, std::string key)
    : socket_(socket),
      identity_(std::move(identity)),
      find_key_([key = std::move(key)](std::string_view) { return key; }) {
  open();
}

Tls::Tls(int socket, KeyFinder find_key) : socket_(socket), find_key_(std::move(find_key)) {
  open();
}

Tls::~Tls() {
  Library& library = Library::instance();
  const std::shared_lock lock(library.tables);
  if (!library.is_closed) SSL_free(ssl_);
}

void Tls::open() {
  Library& library = Library::instance();
  const std::shared_lock lock(library.tables);
  if (library.is_closed) fail(CONVOKE_ERROR_SYSTEM, "libssl has shut down, as the process exits");

  std::unique_ptr<SSL, void (*)(SSL*)> ssl(SSL_new(library.context), SSL_free);
  BIO* bio = ssl ? BIO_new(library.socket_method) : nullptr;
  check(bio != nullptr);
  BIO_set_data(bio, &socket_);
  BIO_set_init(bio, 1);
  ssl_ = ssl.release();
  SSL_set_bio(ssl_, bio, bio);
  SSL_set_app_data(ssl_, this);
  if (identity_.empty()) return SSL_set_accept_state(ssl_);
  SSL_set_connect_state(ssl_);
  // No certificate is trusted, so only the key can authenticate the acceptor.
  SSL_set_verify(ssl_, SSL_VERIFY_PEER, nullptr);
}

Tls::Progress Tls::handshake() {
  Library& library = Library::instance();
  const std::shared_lock lock(library.tables);
  if (library.is_closed) return Progress::closed;

  ERR_clear_error();
  const int error = SSL_get_error(ssl_, SSL_do_handshake(ssl_));
  ERR_clear_error();
  if (error == SSL_ERROR_WANT_READ) return Progress::wants_input;
  if (error == SSL_ERROR_WANT_WRITE) return Progress::wants_room;
  if (error == SSL_ERROR_SYSCALL) return Progress::closed;
  return error == SSL_ERROR_NONE && SSL_session_reused(ssl_) == 1 ? Progress::done
                                                                  : Progress::failed;
}

ssize_t Tls::read(std::span<char> buffer) {
  ERR_clear_error();
  return outcome_of(SSL_read(ssl_, buffer.data(), static_cast<int>(buffer.size())));
}

ssize_t Tls::write(std::string_view bytes) {
  ERR_clear_error();
  return outcome_of(SSL_write(ssl_, bytes.data(), static_cast<int>(bytes.size())));
}

ssize_t Tls::outcome_of(int result) {
  if (result > 0) return result;
  const int error = SSL_get_error(ssl_, result);
  ERR_clear_error();
  const bool must_wait = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
  errno = must_wait ? EAGAIN : error == SSL_ERROR_SSL ? EBADMSG : ECONNRESET;
  return -1;
}

}  // namespace convoke::network
