#include "probe/cipher.hpp"

#include <algorithm>
#include <string>

#include "base/error.hpp"
#include "base/time.hpp"
#include "network/tls.hpp"

namespace convoke::tool::probe {
namespace {

using network::Tls;

constexpr int kNoSocket = -1;
constexpr int kFlightsInHandshake = 3;
constexpr size_t kStep = 16;

}  // namespace

// Times many records in memory. Other load can only slow one down, so the quickest counts.
double cipher_bits_per_second() {
  std::string out;
  std::string back;
  network::BuffersInMemory near(back, out);
  network::BuffersInMemory far(out, back);
  Tls writer(kNoSocket, "probe", "no secret");
  Tls reader(kNoSocket, [](std::string_view) { return "no secret"; });
  writer.use_buffers(near);
  reader.use_buffers(far);
  for (int flight = 0; flight < kFlightsInHandshake; ++flight) {
    (flight % 2 == 0 ? writer : reader).handshake();
  }

  // A copy's speed depends on the alignment of its source and target, so both keep changing.
  const std::string plaintext(2 * Tls::kLargestPlaintext, '\0');
  Duration quickest = kForever;
  for (size_t offset = 0; offset < Tls::kLargestPlaintext; offset += kStep) {
    const auto record = std::string_view(plaintext).substr(offset, Tls::kLargestPlaintext);
    out.resize(offset);
    const Time start = Clock::now();
    if (writer.write(record) != std::ssize(record)) fail_with_errno("time the cipher");
    quickest = std::min(quickest, Clock::now() - start);
  }
  return 8 * Tls::kLargestPlaintext / std::chrono::duration<double>(quickest).count();
}

}  // namespace convoke::tool::probe
