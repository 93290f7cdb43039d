// A connection that carries TLS records, many in each system call.
//
// It never sends an alert or a close_notify, since the peer may have exited (see frame.hpp). A
// stream's frames show where it may end.
#pragma once

#include "base/fifo.hpp"
#include "transports/tcp/ciphertext_buffer.hpp"
#include "transports/tcp/kernel_socket.hpp"
#include "transports/tls_failure.hpp"

namespace convoke::tcp {

class TlsSocket final : public KernelSocket, private network::Tls::Buffers {
 public:
  TlsSocket(std::shared_ptr<network::LaneSocket> socket, std::unique_ptr<network::Tls> tls,
            CiphertextBuffer::Pool& pool, RankPair ranks);

  // A byte counts as written only when the kernel has all of its record.
  size_t write(std::span<iovec> parts) override;
  size_t read(std::span<std::byte> wanted) override;
  size_t discard(size_t most) override;
  bool is_cut_short() const override { return is_drained() && tls_->is_mid_record(); }

 private:
  // A record that the kernel has not taken all of.
  struct Record {
    size_t plaintext = 0;
    uint64_t end = 0;  // its position in the stream
  };

  bool has_read_ahead() const override { return !input_.empty() || tls_->has_plaintext(); }
  size_t take_ciphertext(std::span<char> buffer) override;
  size_t put_ciphertext(std::string_view bytes) override;

  void encrypt(std::span<const iovec> parts, size_t begin, size_t end);
  size_t send_records(size_t plaintext_left);
  size_t receive_ciphertext(std::span<char> room);
  bool read_ahead();
  size_t checked(ssize_t result) const;

  std::unique_ptr<network::Tls> tls_;
  RankPair ranks_;
  CiphertextBuffer input_;
  Fifo<Record> unsent_;
  uint64_t queued_ = 0;
  bool is_encrypting_ = false;
  bool is_discarding_ = false;
};

}  // namespace convoke::tcp
