#include "rendezvous/secret.hpp"

namespace convoke {

Secret chosen_secret(const JoinOptions& options) { return {options.secret, "CONVOKE_SECRET"}; }

Secret chosen_or_own_secret(const JoinOptions& options, bool /*may_create*/) {
  return chosen_secret(options);
}

std::string advice_on(const Secret& secret) { return "give every rank the same " + secret.origin; }

}  // namespace convoke
