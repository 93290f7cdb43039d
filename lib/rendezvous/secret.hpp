// The secret that admits a rank to a job.
#pragma once

#include <string>

#include "network/join_options.hpp"

namespace convoke {

struct Secret {
  std::string bytes;  // empty if there is none to be had

  // For messages: "CONVOKE_SECRET" or "the file /home/ada/.config/convoke/secret". If there is
  // none, a clause that says why.
  std::string origin;
};

// CONVOKE_SECRET, or else the file that CONVOKE_SECRET_FILE names. Every store demands it. It is
// empty if neither is set, or without authentication. Throws if the named file is of no use.
Secret chosen_secret(const JoinOptions& options);

// As `chosen_secret`, or else the user's own secret file. A missing file is made only if
// `may_create`.
Secret chosen_or_own_secret(const JoinOptions& options, bool may_create);

// Says where this rank's secret comes from, and how to give every rank the same one.
std::string advice_on(const Secret& secret);

}  // namespace convoke
