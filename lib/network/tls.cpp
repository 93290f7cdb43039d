#include "network/tls.hpp"

#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "base/error.hpp"

namespace convoke::network {
namespace {

void check(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_get_error());
  fail(CONVOKE_ERROR_SYSTEM, "libssl cannot set up TLS 1.3: {}",
       reason != nullptr ? reason : "no reason given");
}

// libssl reports a call's failure through the thread's queue of errors, which must start empty.
void clear_errors() {
  if (ERR_peek_error() != 0) ERR_clear_error();
}

ssize_t fail_with(int error) {
  errno = error;
  return -1;
}

ssize_t as_system_call(size_t moved) {
  return moved > 0 ? static_cast<ssize_t>(moved) : fail_with(EAGAIN);
}

int size_for_libssl(size_t size) {
  return static_cast<int>(std::min(size, Tls::kLargestPlaintext));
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
    // If the program initialised libssl first, NO_ATEXIT has no effect, and libssl frees its tables
    // at exit.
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
    // An idle connection would otherwise keep 33 KiB.
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);

    socket_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "convoke socket");
    check(socket_method != nullptr);
    BIO_meth_set_write(socket_method, send);
    BIO_meth_set_read(socket_method, receive);
    BIO_meth_set_ctrl(socket_method, control_socket);
  }

  // Waits for the calls that are under way. The wait is bounded, since a forked child may have
  // inherited the lock, and since busy readers can keep a writer from it.
  void close() {
    is_closed = true;
    const std::unique_lock lock(tables, std::chrono::system_clock::now() + std::chrono::seconds(1));
  }

  // Whether a read or a write would need tables that are gone. Either call first finishes a
  // handshake that is under way.
  bool forbids(const SSL* ssl, bool updates_key) const {
    return is_closed && (updates_key || SSL_is_init_finished(ssl) == 0);
  }

  static int send(BIO* bio, const char* bytes, int size) {
    Tls& tls = *static_cast<Tls*>(BIO_get_data(bio));
    const ssize_t sent = tls.send_ciphertext({bytes, static_cast<size_t>(size)});
    BIO_clear_retry_flags(bio);
    if (sent < 0 && errno == EAGAIN) BIO_set_retry_write(bio);
    return static_cast<int>(sent);
  }

  static int receive(BIO* bio, char* buffer, int size) {
    Tls& tls = *static_cast<Tls*>(BIO_get_data(bio));
    const ssize_t received = tls.receive_ciphertext({buffer, static_cast<size_t>(size)});
    BIO_clear_retry_flags(bio);
    if (received < 0 && errno == EAGAIN) BIO_set_retry_read(bio);
    return static_cast<int>(received);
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

  // Opening a session, its handshake, a key update and freeing it all use libssl's tables, so they
  // stop once those are gone. Ordinary records still flow, so that a late exit handler can destroy
  // its communicator.
  std::shared_timed_mutex tables;
  std::atomic<bool> is_closed = false;
};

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
  BIO_set_data(bio, this);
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

  clear_errors();
  const int error = SSL_get_error(ssl_, SSL_do_handshake(ssl_));
  clear_errors();
  is_mid_record_ = false;
  if (error == SSL_ERROR_WANT_READ) return Progress::wants_input;
  if (error == SSL_ERROR_WANT_WRITE) return Progress::wants_room;
  if (error == SSL_ERROR_SYSCALL) return Progress::closed;
  return error == SSL_ERROR_NONE && SSL_session_reused(ssl_) == 1 ? Progress::done
                                                                  : Progress::failed;
}

ssize_t Tls::read(std::span<char> buffer) {
  Library& library = Library::instance();
  const std::shared_lock lock(library.tables);
  if (is_corrupt_) return fail_with(EBADMSG);
  const bool begins_record = !has_plaintext();
  if (library.forbids(ssl_, begins_record && records_read_ == kRecordsPerKey)) {
    return fail_with(EAGAIN);
  }

  clear_errors();
  const ssize_t size = outcome_of(SSL_read(ssl_, buffer.data(), size_for_libssl(buffer.size())));
  if (size < 0) return errno == EAGAIN && has_timed_out() ? fail_with(ETIMEDOUT) : size;
  if (begins_record) records_read_ = records_read_ % kRecordsPerKey + 1;
  is_mid_record_ = false;
  return size;
}

ssize_t Tls::write(std::string_view bytes) {
  Library& library = Library::instance();
  const std::shared_lock lock(library.tables);
  if (is_corrupt_) return fail_with(EBADMSG);
  if (library.forbids(ssl_, records_written_ == kRecordsPerKey)) return fail_with(EAGAIN);
  if (records_written_ == kRecordsPerKey) {
    // The peer is not asked to update its own key, since it would have to answer.
    SSL_key_update(ssl_, SSL_KEY_UPDATE_NOT_REQUESTED);
    records_written_ = 0;
  }

  clear_errors();
  const ssize_t size = outcome_of(SSL_write(ssl_, bytes.data(), size_for_libssl(bytes.size())));
  if (size > 0) ++records_written_;
  return size;
}

std::string Tls::seal(std::string_view bytes) {
  std::string record;
  BuffersInMemory memory(record, record);
  Buffers* const usual = std::exchange(buffers_, &memory);
  write(bytes);
  buffers_ = usual;
  return record;
}

std::string Tls::unseal(std::string record) {
  BuffersInMemory memory(record, record);
  std::string bytes(record.size(), '\0');
  Buffers* const usual = std::exchange(buffers_, &memory);
  bytes.resize(std::max<ssize_t>(read(bytes), 0));
  buffers_ = usual;
  return bytes;
}

bool Tls::has_plaintext() const { return SSL_pending(ssl_) > 0; }

ssize_t Tls::receive_ciphertext(std::span<char> buffer) {
  const ssize_t size = buffers_ != nullptr
                           ? as_system_call(buffers_->take_ciphertext(buffer))
                           : ::recv(socket_, buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size <= 0) socket_error_ = size < 0 ? errno : 0;
  if (size > 0) {
    is_mid_record_ = true;
    waits_begun_ = 0;
  }
  return size;
}

// libssl's own socket BIO would raise SIGPIPE.
ssize_t Tls::send_ciphertext(std::string_view bytes) {
  const ssize_t size = buffers_ != nullptr ? as_system_call(buffers_->put_ciphertext(bytes))
                                           : ::send(socket_, bytes.data(), bytes.size(),
                                                    MSG_DONTWAIT | MSG_NOSIGNAL);
  if (size < 0) socket_error_ = errno;
  return size;
}

ssize_t Tls::outcome_of(int result) {
  if (result > 0) return result;
  const int error = SSL_get_error(ssl_, result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return fail_with(EAGAIN);
  const bool lacks_memory = ERR_GET_REASON(ERR_peek_error()) == ERR_R_MALLOC_FAILURE;
  clear_errors();
  if (lacks_memory) return fail_with(ENOMEM);
  is_corrupt_ = error == SSL_ERROR_SSL;
  return fail_with(is_corrupt_ ? EBADMSG : ECONNRESET);
}

bool Tls::has_timed_out() {
  if (!is_mid_record_ || timeout_ == kForever) return false;
  const Time now = Clock::now();
  if (waits_begun_ > 0 && now < wait_ends_) return false;
  if (waits_begun_ == 2) return true;
  ++waits_begun_;
  wait_ends_ = after(now, timeout_);
  return false;
}

}  // namespace convoke::network
