#include "transports/note_socket.hpp"

#include <cerrno>
#include <cstring>

#include "base/error.hpp"
#include "network/path_source.hpp"

namespace convoke {
namespace {

constexpr uint32_t kLongestNote = 65536;

// For the rest of a TLS record, where the pair has no peer timeout to go by.
constexpr Duration kShortestRecordTimeout = std::chrono::seconds(10);

struct Prefix {
  uint16_t failed = 0;
  uint16_t may_pass = 0;
  uint32_t size = 0;
};

}  // namespace

NoteSocket::NoteSocket(const Connection& connection, RankPair ranks)
    : socket_(connection.socket), tls_(connection.tls.get()), ranks_(ranks) {
  if (tls_ == nullptr) return;
  tls_->use_buffers(*this);
  tls_->set_record_timeout(std::max(connection.paths ? connection.paths->peer_timeout : Duration{},
                                    kShortestRecordTimeout));
}

void NoteSocket::write(const Note& note) {
  const Prefix prefix{note.failed, note.may_pass, static_cast<uint32_t>(note.body.size())};
  unsent_.append(reinterpret_cast<const char*>(&prefix), sizeof prefix).append(note.body);
}

bool NoteSocket::flush() {
  if (!unsent_.empty()) {
    unsent_.erase(0, tls_ != nullptr ? checked(tls_->write(unsent_)) : put_ciphertext(unsent_));
  }
  return socket_->lock()->stream.flush() >= queued_ && unsent_.empty();
}

std::optional<Note> NoteSocket::read() {
  Prefix prefix;
  if (!fill(sizeof prefix)) return std::nullopt;
  std::memcpy(&prefix, received_.data(), sizeof prefix);
  if (prefix.size > kLongestNote) {
    fail(CONVOKE_ERROR_SYSTEM, "a peer offered a transport in {} bytes", prefix.size);
  }
  if (!fill(sizeof prefix + prefix.size)) return std::nullopt;
  return Note{prefix.failed != 0, std::exchange(received_, {}).substr(sizeof prefix),
              prefix.may_pass != 0};
}

// A note has records of its own, so libssl keeps nothing back that a sleeper could miss.
bool NoteSocket::fill(size_t size) {
  if (received_.size() >= size) return true;
  std::string more(size - received_.size(), '\0');
  received_.append(more, 0, tls_ != nullptr ? checked(tls_->read(more)) : take_ciphertext(more));
  return received_.size() == size;
}

size_t NoteSocket::checked(ssize_t result) const {
  if (result < 0 && errno != EAGAIN) fail_with_tls_error(errno, ranks_);
  return std::max<ssize_t>(result, 0);
}

size_t NoteSocket::take_ciphertext(std::span<char> buffer) {
  iovec part = {buffer.data(), buffer.size()};
  return socket_->lock()->stream.receive({&part, 1});
}

size_t NoteSocket::put_ciphertext(std::string_view bytes) {
  queued_ = socket_->lock()->stream.queue(bytes);
  return bytes.size();
}

}  // namespace convoke
