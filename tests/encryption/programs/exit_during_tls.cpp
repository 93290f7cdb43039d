// Starts libssl before Convoke does, as Python's `import ssl` would, so libssl frees its tables at
// exit. Threads go on using connections meanwhile, and a late exit handler uses one too.
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "base/error.hpp"
#include "network/tls.hpp"
#include "os/descriptor.hpp"

namespace {

using convoke::network::Tls;
using convoke::os::Descriptor;

void require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "untrue: %s\n", claim);
  ::_exit(1);
}

struct Pair {
  // The ends take turns, and the handshake is over after four.
  explicit Pair(int turns = 4) {
    int ends[2];
    require(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "a socket pair opens");
    sockets[0] = Descriptor(ends[0]);
    sockets[1] = Descriptor(ends[1]);
    writer = std::make_unique<Tls>(ends[0], "test", "key");
    reader = std::make_unique<Tls>(ends[1], [](std::string_view) { return "key"; });
    for (int turn = 0; turn < turns; ++turn) (turn % 2 == 0 ? writer : reader)->handshake();
  }

  bool read() const {
    char byte = 0;
    return reader->read({&byte, 1}) == 1 && byte == 'x';
  }
  bool pass() const { return writer->write("x") == 1 && read(); }

  Descriptor sockets[2];
  std::unique_ptr<Tls> writer;
  std::unique_ptr<Tls> reader;
};

Pair* fresh;
Pair* half_open[4];
Pair* must_update_key;
Pair* must_hear_of_update;
std::atomic<int> rounds[2];

void wait_for_threads() {
  for (std::atomic<int>& count : rounds) {
    for (const int target = count + 10; count < target;) std::this_thread::yield();
  }
}

void after_libssl_has_gone() {
  require(OPENSSL_init_ssl(0, nullptr) == 0, "libssl has shut down");
  wait_for_threads();
  require(fresh->pass(), "records still cross");
  for (const Pair* pair : half_open)
    require(!pair->pass() && !pair->read(), "no handshake goes on");
  require(!must_update_key->pass(), "no key is updated for writing");
  require(!must_hear_of_update->read(), "no key is updated for reading");
  ::send(fresh->sockets[0].get(), "garbage", 7, 0);
  require(!fresh->read(), "garbage is refused");
  delete fresh;
}

}  // namespace

int main() {
  std::atexit(after_libssl_has_gone);
  require(OPENSSL_init_ssl(0, nullptr) == 1, "libssl starts");

  fresh = new Pair;
  for (int turns = 0; turns < 4; ++turns) half_open[turns] = new Pair(turns);
  for (Pair** pair : {&must_update_key, &must_hear_of_update}) {
    *pair = new Pair;
    for (uint32_t i = 0; i < Tls::kRecordsPerKey; ++i) require((*pair)->pass(), "a record crosses");
  }
  must_hear_of_update->writer->write("x");

  std::thread([] {
    for (const Pair pair;; ++rounds[0]) pair.pass();
  }).detach();
  std::thread([] {
    for (;; ++rounds[1]) try {
        Pair().pass();
      } catch (const convoke::Error&) {
        std::this_thread::yield();
      }
  }).detach();
  wait_for_threads();
}
