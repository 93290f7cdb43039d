#include "rendezvous/secret.hpp"

#include "base/error.hpp"
#include "os/secret_file.hpp"

namespace convoke {

Secret chosen_secret(const JoinOptions& options) {
  if (!options.authenticates) return {"", "CONVOKE_AUTHENTICATION is off"};
  if (!options.secret.empty()) return {options.secret, "CONVOKE_SECRET"};
  if (!options.secret_file_is_named) {
    return {"", "neither CONVOKE_SECRET nor CONVOKE_SECRET_FILE is set"};
  }
  try {
    return {os::read_named_secret_file(options.secret_file), "the file " + options.secret_file};
  } catch (const Error& error) {
    fail(error.status, "CONVOKE_SECRET_FILE: {}", error.message);
  }
}

// A problem with the user's own file is not an error yet, since ranks on one host do without it.
Secret chosen_or_own_secret(const JoinOptions& options, bool may_create) {
  Secret chosen = chosen_secret(options);
  if (!chosen.bytes.empty() || !options.authenticates) return chosen;
  if (options.secret_file.empty()) return {"", "this user has no home to keep a secret file in"};
  try {
    return {os::read_own_secret_file(options.secret_file, may_create),
            "the file " + options.secret_file};
  } catch (const Error& error) {
    return {"", error.message};
  }
}

std::string advice_on(const Secret& secret) {
  constexpr std::string_view kOtherCures =
      "give every rank the same CONVOKE_SECRET, or set CONVOKE_AUTHENTICATION=off on every rank";
  if (secret.bytes.empty()) {
    return text("this rank has no secret, since {}; {}", secret.origin, kOtherCures);
  }
  return text("this rank's secret comes from {}: {}{}", secret.origin,
              secret.origin == "CONVOKE_SECRET" ? "" : "copy that file to every host, ",
              kOtherCures);
}

}  // namespace convoke
