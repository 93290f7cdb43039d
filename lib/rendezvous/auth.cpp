#include "rendezvous/auth.hpp"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <sys/random.h>

#include <cerrno>

#include "base/error.hpp"
#include "os/shared_library.hpp"

namespace convoke {
namespace {

// Loading libcrypto takes milliseconds, which a job without a secret is spared.
struct OpenSsl {
  OpenSsl() {
    // These three functions are the same in each version.
    const os::SharedLibrary library({"libcrypto.so.3", "libcrypto.so.4", "libcrypto.so.1.1"},
                                    "CONVOKE_SECRET");
    library.load(start, "OPENSSL_init_crypto");
    library.load(sha256, "EVP_sha256");
    library.load(hmac, "HMAC");
    // OpenSSL would otherwise free its tables at exit, under a control thread that still uses them.
    start(OPENSSL_INIT_NO_ATEXIT, nullptr);
  }

  decltype(&OPENSSL_init_crypto) start;
  decltype(&EVP_sha256) sha256;
  decltype(&HMAC) hmac;
};

const OpenSsl& openssl() {
  static const OpenSsl library;
  return library;
}

}  // namespace

std::string hmac_sha256(std::string_view secret, std::string_view message) {
  std::string digest(kHmacBytes, '\0');
  const char* key = secret.empty() ? "" : secret.data();  // null would mean "the previous key"
  if (openssl().hmac(openssl().sha256(), key, static_cast<int>(secret.size()),
                     reinterpret_cast<const unsigned char*>(message.data()), message.size(),
                     reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
    fail(CONVOKE_ERROR_SYSTEM, "OpenSSL cannot compute HMAC-SHA256, which CONVOKE_SECRET needs");
  }
  return digest;
}

bool equal_in_constant_time(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  volatile int differences = 0;  // so that the compiler cannot stop at the first
  for (size_t i = 0; i < a.size(); ++i) differences = differences | (a[i] ^ b[i]);
  return differences == 0;
}

}  // namespace convoke
