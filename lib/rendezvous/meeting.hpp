// Ranks meet through a store, and each leaves with every rank's addresses and the job's key.
// - The coordinator, usually rank 0, posts an announcement with a random meeting id.
// - Each participant posts its addresses, under a key made from that id.
// - The coordinator collects them, and posts the result: success, or an error.
// - The address table and the job's key spread down a tree of connections (tree.hpp), and the ranks
//   remove their keys.
//
// So the store never holds the job's key, and no rank sends the table more than a few times.
//
// An announcement in the store may have been left by a dead job, so a participant never fails
// because of one. If it finds something wrong, it posts that as a complaint, and fails only when a
// live coordinator posts the result.
#pragma once

#include <functional>
#include <stop_token>

#include "network/listeners.hpp"

namespace convoke {

struct Meeting {
  uint64_t job = 0;  // random, as is the key
  std::string key;
  std::vector<network::PeerAddresses> peers;  // by rank
  network::Listeners listeners;
};

// Blocks until all options.size ranks (two or more) have met, and have finished with the store.
// Throws an Error that says who or what was missing, and CONVOKE_ERROR_ABORTED soon after a stop is
// requested.
Meeting meet(const JoinOptions& options, const Member& self,
             const std::vector<network::InterfaceAddress>& interfaces, Time deadline,
             const std::stop_token& stop);

}  // namespace convoke
