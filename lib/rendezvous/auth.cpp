#include "rendezvous/auth.hpp"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <sys/random.h>

#include <cerrno>

#include "base/error.hpp"

namespace convoke {

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  for (size_t filled = 0; filled < count;) {
    const ssize_t got = ::getrandom(bytes.data() + filled, count - filled, 0);
    if (got < 0 && errno != EINTR) fail_with_errno("get random bytes");
    if (got > 0) filled += got;
  }
  return bytes;
}

std::string hmac_sha256(std::string_view secret, std::string_view message) {
  // OpenSSL would otherwise free its tables at exit, under a control thread that still uses them.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);

  std::string digest(kHmacBytes, '\0');
  const char* key = secret.empty() ? "" : secret.data();  // null would mean "the previous key"
  if (HMAC(EVP_sha256(), key, static_cast<int>(secret.size()),
           reinterpret_cast<const unsigned char*>(message.data()), message.size(),
           reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
    fail(CONVOKE_ERROR_SYSTEM, "OpenSSL cannot compute HMAC-SHA256, which CONVOKE_SECRET needs");
  }
  return digest;
}

bool equal_in_constant_time(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes) {
    hex += kDigits[byte >> 4];
    hex += kDigits[byte & 15];
  }
  return hex;
}

}  // namespace convoke
