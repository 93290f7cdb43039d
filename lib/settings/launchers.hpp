// The programs that start ranks, and the variables that each of them sets.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "settings/environment.hpp"

namespace convoke {

struct Launcher {
  // From the kind that usually runs inside the others to the one that is always outermost. The last
  // two are outside that order: any launcher may speak a protocol such as PMI, and any script may
  // set RANK.
  enum class Kind : uint8_t { torchrun, mpi, flux, scheduler, kubernetes, protocol, script };

  std::string_view name;
  Kind kind;
  std::string_view rank_variable;
  std::string_view size_variable;      // empty if it gives no size
  std::optional<uint64_t> local_size;  // the ranks on this host, if it says
  std::string identity;  // the same for all of the job's ranks, and for no other job on the host
  std::string job;       // its name for the job, which is the same on every host; empty: none
};

inline constexpr std::string_view kSlurm = "Slurm";

// Launchers nest, and each passes on the variables of those around it. So this gives every one
// whose rank variable is set, ordered by kind.
std::vector<Launcher> find_launchers(const Environment& environment);

// A variable that suggests several ranks, for a launcher that is none of these.
std::optional<std::string> sign_of_more_ranks(const Environment& environment);

// Where the ranks of a Slurm step meet.
struct SlurmStore {
  std::string host;
  uint16_t port = 0;
  std::optional<bool> first_on_host;  // whether this is the first task there
};

std::optional<SlurmStore> slurm_store(const Environment& environment);

}  // namespace convoke
