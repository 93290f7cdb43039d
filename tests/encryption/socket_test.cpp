// A TLS socket, with the test as the wire between two of them.
#include "os/tcp_flow.hpp"
#include "transports/mesh.hpp"
#include "transports/tcp/tls_socket.hpp"

namespace convoke::tcp {
namespace {

using network::Tls;

constexpr size_t kRecordOverhead = 22;
constexpr size_t kKeyUpdateBytes = 5 + kRecordOverhead;

std::string pattern(size_t size) {
  std::string bytes(size, '\0');
  for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>('a' + i % 23);
  return bytes;
}

// End 0 writes, and end 1 reads. Each has a Unix socket to the test.
struct Wire {
  explicit Wire(Duration patience = kForever) {
    for (const int end : {0, 1}) {
      int pair[2];
      REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
      sockets[end] = std::make_shared<network::LaneSocket>(os::Descriptor(pair[0]));
      taps[end] = os::Descriptor(pair[1]);
    }
    auto tls = test::shake_hands(sockets[0]->fd(), sockets[1]->fd(), [this] {
      for (const int end : {0, 1}) deliver(take(end), 1 - end);
    });
    tls[1]->set_record_timeout(patience);
    for (const int end : {0, 1}) {
      ends[end].emplace(sockets[end], std::move(tls[end]), pool, RankPair{end, 1 - end});
    }
  }

  size_t write(std::string_view bytes) {
    iovec part = {const_cast<char*>(bytes.data()), bytes.size()};
    return ends[0]->write({&part, 1});
  }

  std::string read(size_t most) {
    std::string bytes(most, '\0');
    bytes.resize(ends[1]->read(std::as_writable_bytes(std::span(bytes))));
    return bytes;
  }

  // All that the end has sent.
  std::string take(int from = 0) {
    std::string bytes;
    char buffer[65536];
    for (ssize_t size = 0; (size = ::recv(taps[from].get(), buffer, sizeof buffer, 0)) > 0;) {
      bytes.append(buffer, size);
    }
    return bytes;
  }

  void deliver(std::string_view bytes, int to = 1) {
    if (bytes.empty()) return;
    REQUIRE(::send(taps[to].get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  }

  std::string encrypt(std::string_view bytes) {
    REQUIRE(write(bytes) == bytes.size());
    return take();
  }

  CiphertextBuffer::Pool pool;
  std::shared_ptr<network::LaneSocket> sockets[2];
  os::Descriptor taps[2];
  std::optional<TlsSocket> ends[2];
};

TEST_CASE("the parts of a write share records, which hide them") {
  Wire wire;
  const size_t size = GENERATE(8, 16384 - 32, 16384 - 31, 16384, 50'000);
  std::string bytes = pattern(32 + size);
  iovec parts[] = {{bytes.data(), 32}, {nullptr, 0}, {bytes.data() + 32, size}};
  REQUIRE(wire.ends[0]->write(parts) == bytes.size());
  const std::string ciphertext = wire.take();
  const size_t records = (bytes.size() - 1) / Tls::kLargestPlaintext + 1;
  CHECK(ciphertext.size() == bytes.size() + records * kRecordOverhead);
  CHECK(ciphertext.find("abcdefgh") == std::string::npos);
  wire.deliver(ciphertext);
  CHECK(wire.read(bytes.size() + 1) == bytes);
}

TEST_CASE("idle connections share one block of memory") {
  Wire wire;
  wire.deliver(wire.encrypt(pattern(50'000)));
  REQUIRE(wire.read(10).size() == 10);
  CHECK(wire.pool.empty());
  REQUIRE(wire.read(50'000).size() == 49'990);
  CHECK(wire.pool.size() == 1);
}

TEST_CASE("what counts as written is exactly what a dead writer's peer can read") {
  Wire wire;
  const int room = GENERATE(5000, 20'000, 60'000);
  ::setsockopt(wire.sockets[0]->fd(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  const std::string bytes = pattern(size_t{4} << 20);
  size_t written = 0;
  std::string received;
  for (int round = 0; round < 12; ++round) {
    written += wire.write(std::string_view(bytes).substr(written));
    if (round == 11) wire.ends[0].reset();
    wire.deliver(wire.take());
    received += wire.read(bytes.size());
    REQUIRE(received.size() == written);
  }
  CHECK((written > 0 && written < bytes.size() && bytes.starts_with(received)));
}

TEST_CASE("records may come a byte at a time") {
  Wire wire;
  std::string ciphertext = wire.encrypt("first");
  ciphertext += wire.encrypt("second");
  std::string received;
  for (const char byte : ciphertext) {
    wire.deliver({&byte, 1});
    received += wire.read(100);
  }
  CHECK(received == "firstsecond");
}

TEST_CASE("discarding leaves what follows in the kernel, where it wakes a sleeper") {
  Wire wire;
  wire.deliver(wire.encrypt(pattern(40'000)));
  wire.deliver(wire.encrypt("frame"));
  CHECK(wire.ends[1]->discard(40'000) == 40'000);
  CHECK(os::unread_bytes(wire.sockets[1]->fd()) == 5 + kRecordOverhead);
  CHECK(wire.read(100) == "frame");
}

TEST_CASE("any byte that is changed, repeated or dropped is noticed, and nothing is answered") {
  enum Fault { kFlip, kRepeat, kDrop };
  const Fault fault = GENERATE(kFlip, kRepeat, kDrop);
  for (size_t at = 0; at < 8 + kRecordOverhead; ++at) {
    Wire wire;
    std::string ciphertext = wire.encrypt("original");
    ciphertext += wire.encrypt(pattern(20'000));
    if (fault == kFlip) ciphertext[at] ^= 0x10;
    if (fault == kRepeat) ciphertext.insert(at, 1, ciphertext[at]);
    if (fault == kDrop) ciphertext.erase(at, 1);
    wire.deliver(ciphertext);
    const auto tampered = contains("from rank 0 to rank 1 was tampered with or corrupted");
    CHECK_THROWS_WITH(wire.read(30'000), tampered);
    CHECK_THROWS_WITH(wire.ends[1]->discard(1), tampered);
    CHECK(wire.take(1).empty());
  }
}

TEST_CASE("whole records cannot be replayed, dropped or swapped") {
  Wire wire;
  const std::string records[] = {wire.encrypt("a"), wire.encrypt("b"), wire.encrypt("c")};
  wire.deliver(records[0]);
  REQUIRE(wire.read(1) == "a");
  wire.deliver(records[GENERATE(0, 2)] + records[1]);
  CHECK_THROWS_WITH(wire.read(1), contains("tampered with or corrupted"));
}

TEST_CASE("a record that never ends is given up on, though not in padding or on an idle wire") {
  Wire wire(Duration::zero());
  for (int i = 0; i < 10; ++i) REQUIRE(wire.read(8).empty());
  wire.deliver(wire.encrypt("original").substr(0, GENERATE(1, 5, 7 + kRecordOverhead)));
  if (GENERATE(false, true)) {
    for (int i = 0; i < 10; ++i) REQUIRE(wire.ends[1]->discard(8) == 0);
  } else {
    REQUIRE(wire.read(8).empty());
    REQUIRE(wire.read(8).empty());
  }
  CHECK_THROWS_WITH(wire.read(8), contains("tampered with or corrupted") && contains("never came"));
}

TEST_CASE("a close is silent, and is told apart from a cut") {
  Wire wire;
  const bool is_cut = GENERATE(false, true);
  wire.deliver(wire.encrypt("whole"));
  if (is_cut) wire.deliver(wire.encrypt("part").substr(0, 9));
  wire.ends[0]->shut_down();
  wire.ends[0].reset();
  CHECK(wire.take().empty());
  ::shutdown(wire.taps[1].get(), SHUT_WR);
  CHECK(wire.read(100) == "whole");
  CHECK(wire.ends[1]->is_drained());
  CHECK(wire.ends[1]->is_cut_short() == is_cut);
}

TEST_CASE("keys are updated, and the reader need not answer") {
  Wire wire;
  const size_t records = size_t{2} * Tls::kRecordsPerKey + 1;
  size_t on_wire = 0;
  std::string received;
  for (size_t record = 1; record <= records; ++record) {
    wire.write("x");
    if (record % 64 != 0 && record != records) continue;
    const std::string ciphertext = wire.take();
    on_wire += ciphertext.size();
    wire.deliver(ciphertext);
    received += wire.read(100);
  }
  CHECK(received == std::string(records, 'x'));
  CHECK(on_wire == records * (1 + kRecordOverhead) + 2 * kKeyUpdateBytes);
  CHECK(wire.take(1).empty());
}

}  // namespace
}  // namespace convoke::tcp
