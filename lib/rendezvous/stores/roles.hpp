// The two parts that a rank can play in a meeting. records.hpp describes the protocol.
#pragma once

#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/log.hpp"
#include "network/join_options.hpp"
#include "rendezvous/stores/store.hpp"

namespace convoke::meeting {

struct Attendee {
  const JoinOptions& options;
  Store& store;
  Waiter& waiter;
  std::string signed_card;  // a nonce, then the card
  std::string& missing;     // who is awaited, kept current for the warning about a slow meeting
};

// How often the chair looks up who is missing. Guests have its list well before they warn.
inline constexpr Duration kRollCallInterval = std::chrono::seconds(3);

struct Minutes {
  std::string job;
  std::vector<std::string> signed_cards;
};

Minutes chair(const Attendee& self);
Minutes attend(const Attendee& self);

// For tidying up and last words, whose failure must not replace the meeting's outcome.
template <class Action>
void if_possible(Action action) {
  try {
    action();
  } catch (const Error& error) {
    log(CONVOKE_LOG_DEBUG, "left the store untidy: {}", error.message);
  }
}

// What to tell the others of an error that this rank has met with.
inline Error as_seen_by_others(const Error& error, int rank) {
  if (error.status == CONVOKE_ERROR_ABORTED) {
    return {error.status, text("rank {} aborted while ranks met", rank), {rank}};
  }
  return {CONVOKE_ERROR_PEER_LOST,
          text("rank {} left while ranks met: {}", rank, error.message),
          {rank}};
}

}  // namespace convoke::meeting
