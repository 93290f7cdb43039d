// The notes that a pair trades on its socket to agree on a transport. It never reads past one,
// since the socket may go on to carry payload.
#pragma once

#include <optional>
#include <string>

#include "network/connection.hpp"
#include "transports/tls_failure.hpp"

namespace convoke {

struct Note {
  bool failed = false;
  std::string body;
  bool may_pass = false;  // the failure may be a flap, so the same transport is worth another try
};

class NoteSocket final : private network::Tls::Buffers {
 public:
  // It shares the socket and borrows the TLS session.
  NoteSocket(const Connection& connection, RankPair ranks);

  void write(const Note& note);

  // True once all that was written has left.
  bool flush();

  std::optional<Note> read();

  bool closed() const { return socket_->lock()->stream.is_drained(); }
  bool has_unsent() const { return !unsent_.empty() || socket_->lock()->stream.sent() < queued_; }

 private:
  bool fill(size_t size);
  size_t checked(ssize_t result) const;
  size_t take_ciphertext(std::span<char> buffer) override;
  size_t put_ciphertext(std::string_view bytes) override;

  std::shared_ptr<network::LaneSocket> socket_;
  network::Tls* tls_;  // null if the socket carries plain text
  RankPair ranks_;
  std::string unsent_;
  uint64_t queued_ = 0;  // the end of the last note, in the socket's stream
  std::string received_;
};

}  // namespace convoke
