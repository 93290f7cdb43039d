// The two roles that a rank can have in the meeting that meeting.hpp describes. They do I/O and
// read the clock only through a MeetingContext, so that a simulation can run them.
#pragma once

#include "rendezvous/stores/store.hpp"
#include "rendezvous/tree.hpp"

namespace convoke::rendezvous {

// How often the coordinator posts a list of the missing ranks. It is short enough that the others
// have the list before they warn of a slow meeting.
inline constexpr Duration kMissingListInterval = std::chrono::seconds(3);

// Where the store is another program, ranks are grouped in blocks of this many. The first rank of
// each collects the block's addresses, so that the coordinator need not ask for each rank's.
inline constexpr int kBlockSize = 256;

struct MeetingContext {
  // Waits before the next poll of the store, normally until `until` at most. To spare a busy store
  // it waits at least `spacing` times the number of ranks, and for as long as the store asks. A
  // message on the tree ends the wait.
  Async<> pause(Time until, Duration spacing = {}) const;

  // The entry or block of entries under a key. It is empty if the key is absent.
  Async<network::AddressTable> read_addresses(std::string key, Time until) const;

  bool leads_block(int rank) const {
    return rank > 0 && rank % kBlockSize == 0 && !store.is_transient();
  }

  // How long a rank on the tree may take to be reached.
  Duration tree_timeout() const;

  const JoinOptions& options;
  MeetingClock& clock;
  Store& store;
  TreeLinks& links;
  network::AddressEntry entry;
  std::string job_tag;   // the job's name, hashed; then a dot and a hash of any secret
  std::string& awaited;  // kept current for the warning about a slow meeting
};

class Role {
 public:
  virtual ~Role() = default;

  virtual Async<JobPtr> run() = 0;

  // Call it after a `run` that has failed or been cancelled. It tells the others, and tidies the
  // store.
  virtual Async<> leave(Error error) = 0;
};

std::unique_ptr<Role> make_coordinator(const MeetingContext& self);
std::unique_ptr<Role> make_participant(const MeetingContext& self);

// This rank's error, reworded for the other ranks.
Error as_seen_by_others(const Error& error, int rank);

}  // namespace convoke::rendezvous
