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

#include "base/time.hpp"

struct ssl_st;

namespace convoke::network {

// It does not own its socket, and never reads past the record that it needs. So after the handshake
// the two ends may agree to go on in plain text.
class Tls {
 public:
  // Gives the key for a dialler's identity, or nothing to refuse it.
  using KeyFinder = std::function<std::string(std::string_view identity)>;

  // Stands between libssl and the socket, so that one system call can move many records.
  class Buffers {
   public:
    // These return how many bytes they moved. 0 means "not now".
    virtual size_t take_ciphertext(std::span<char> buffer) = 0;
    virtual size_t put_ciphertext(std::string_view bytes) = 0;

   protected:
    ~Buffers() = default;
  };

  static constexpr size_t kLargestPlaintext = 16384;                     // of one record
  static constexpr size_t kLargestRecord = kLargestPlaintext + 5 + 256;  // RFC 8446, 5.2

  // AES-GCM is safe for 2^24.5 records (RFC 8446, 5.5). An update costs as much as a few of them.
  static constexpr uint32_t kRecordsPerKey = 1 << 16;

  // The identity is text, and travels in the clear. A key is any bytes.
  Tls(int socket, std::string identity, std::string key);
  Tls(int socket, KeyFinder find_key);
  Tls(const Tls&) = delete;
  ~Tls();

  enum class Progress : uint8_t { done, wants_input, wants_room, closed, failed };
  Progress handshake();

  // As recv and send, for one record at most. errno is EBADMSG if a byte was changed, replayed or
  // dropped on its way. After EAGAIN, the next write must start with the same bytes.
  ssize_t read(std::span<char> buffer);
  ssize_t write(std::string_view bytes);

  // As `write` and `read`, for a short record that does not go through the socket. `unseal` gives
  // nothing unless it is this session's next.
  std::string seal(std::string_view bytes);
  std::string unseal(std::string record);

  // The errno of the socket's last failure, which `read` and `write` report as ECONNRESET. 0 after
  // a FIN.
  int socket_error() const { return socket_error_; }

  // From now on ciphertext goes through `buffers`, and the socket is not touched.
  void use_buffers(Buffers& buffers) { buffers_ = &buffers; }

  // Whether `read` has left a part of its last record for the next call.
  bool has_plaintext() const;

  // Whether a record has begun to come, and has not ended.
  bool is_mid_record() const { return is_mid_record_; }

  // A dropped byte or a changed length shows only when more bytes come, and perhaps none will. So
  // `read` fails with ETIMEDOUT once a record has stood unfinished for this long, twice in a row.
  // Suspending the job uses up only one of the two waits.
  void set_record_timeout(Duration timeout) { timeout_ = timeout; }

 private:
  struct Library;

  void open();
  ssize_t receive_ciphertext(std::span<char> buffer);
  ssize_t send_ciphertext(std::string_view bytes);
  ssize_t outcome_of(int result);
  bool has_timed_out();

  int socket_;
  std::string identity_;
  KeyFinder find_key_;
  ssl_st* ssl_ = nullptr;
  Buffers* buffers_ = nullptr;
  bool is_corrupt_ = false;
  int socket_error_ = 0;

  uint32_t records_read_ = 0;  // with the current key
  uint32_t records_written_ = 0;

  bool is_mid_record_ = false;
  Duration timeout_ = kForever;
  int waits_begun_ = 0;  // since the last byte came
  Time wait_ends_;
};

// One end of a connection that stays in memory.
class BuffersInMemory final : public Tls::Buffers {
 public:
  BuffersInMemory(std::string& input, std::string& output) : input_(input), output_(output) {}

  size_t take_ciphertext(std::span<char> buffer) override {
    const size_t size = input_.copy(buffer.data(), buffer.size());
    input_.erase(0, size);
    return size;
  }

  size_t put_ciphertext(std::string_view bytes) override {
    output_ += bytes;
    return bytes.size();
  }

 private:
  std::string& input_;
  std::string& output_;
};

}  // namespace convoke::network
