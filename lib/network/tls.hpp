// TLS 1.3 on a non-blocking socket, by libssl. Both ends prove that they hold a pre-shared key, and
// an ephemeral key exchange gives forward secrecy (psk_dhe_ke in RFC 8446).
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct ssl_st;

namespace convoke::network {

// It does not own its socket, and never reads past the record that it needs. So after the handshake
// the two ends may agree to go on in plain text.
class Tls {
 public:
  // Gives the key for a dialler's identity, or nothing to refuse it.
  using KeyFinder = std::function<std::string(std::string_view identity)>;

  // A process's first use of libssl takes milliseconds. This spends them before anyone waits.
  static void start_library();

  // The identity is text, and travels in the clear. A key is any bytes.
  Tls(int socket, std::string identity, std::string key);
  Tls(int socket, KeyFinder find_key);
  Tls(const Tls&) = delete;
  ~Tls();

  enum class Progress : uint8_t { done, wants_input, wants_room, closed, failed };
  Progress handshake();

  // As recv and send. errno is EBADMSG if a byte was changed, replayed or dropped on its way. After
  // EAGAIN, the next write must start with the same bytes.
  ssize_t read(std::span<char> buffer);
  ssize_t write(std::string_view bytes);

 private:
  struct Library;

  void open();
  ssize_t outcome_of(int result);

  int socket_;
  std::string identity_;
  KeyFinder find_key_;
  ssl_st* ssl_ = nullptr;
};

}  // namespace convoke::network
