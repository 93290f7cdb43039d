// The two parts that a rank can play in the meeting that meeting.hpp describes. They reach the
// world only through an Attendee, so that a simulation can run them.
#pragma once

#include "rendezvous/stores/store.hpp"
#include "rendezvous/tree.hpp"

namespace convoke::rendezvous {

// How often the coordinator looks up who is missing. The others have its list before they warn.
inline constexpr Duration kRollCallInterval = std::chrono::seconds(3);

// Where the store is another program, the first rank of each block of this many collects the
// block's addresses, so that the coordinator need not ask for each.
inline constexpr int kBlockSize = 256;

struct Attendee {
  // Waits before the next look at the store, until `until` at most. To spare a crowded store it may
  // wait longer, and then at least `spacing` for each rank. News on the tree ends the wait.
  Async<> pause(Time until, Duration spacing = {}) const;

  // The ranks from `first` on that a key holds: none if it is absent.
  Async<network::AddressTable> read_addresses(std::string key, Time until) const;

  bool leads_block(int rank) const {
    return rank > 0 && rank % kBlockSize == 0 && !store.is_transient();
  }

  // How long a rank on the tree may take to be reached.
  Duration tree_patience() const;

  const JoinOptions& options;
  MeetingClock& clock;
  Store& store;
  TreeLinks& links;
  network::AddressEntry entry;
  std::string channel;   // the job's name, hashed; then a dot and a hash of any secret
  std::string& awaited;  // kept current for the warning about a slow meeting
};

class Role {
 public:
  virtual ~Role() = default;

  virtual Async<JobPtr> run() = 0;

  // Follows a `run` that has failed or been cancelled: tells the others, and tidies the store.
  virtual Async<> leave(Error error) = 0;
};

std::unique_ptr<Role> make_coordinator(const Attendee& self);
std::unique_ptr<Role> make_participant(const Attendee& self);

// What to tell the others of an error that this rank has met with.
Error as_seen_by_others(const Error& error, int rank);

}  // namespace convoke::rendezvous
