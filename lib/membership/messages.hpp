// Everything that members send over the control graph. A frame is a sequence of records.
//
// An announcement is flooded to every member, and has a topic and a version: only the highest
// version of each topic is kept. A message goes to chosen members. router.hpp carries both.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/wire.hpp"
#include "membership/roster.hpp"
#include "network/control_network.hpp"

namespace convoke::membership {

// Stands for kForever, and can be added to a time.
inline constexpr Duration kLongestSpan = std::chrono::hours(24 * 365 * 10);

// Orders the announcements of one topic.
struct Version {
  auto operator<=>(const Version&) const = default;  // NOLINT(modernize-use-nullptr)

  bool same_attempt(const Version& other) const {
    return round == other.round && precedence == other.precedence;
  }

  uint32_t round = 0;
  uint32_t precedence = 0;  // decides between members that start the same round
  uint32_t step = 0;
};

// ---- Announcements, which reach every member. First, about a member: ----

enum class Presence : uint8_t {
  present,
  disconnected,  // a link to it closed and stays closed; it refutes this if it is alive
  refused,       // a redial was refused too. A firewall can do that, so it is no proof of death
  died,          // a member on its host has seen it end
  left,          // it said goodbye
};

// What a member last did in a group that it has closed.
struct ClosedGroup {
  GroupId group = 0;
  Activity activity;
};

struct MemberState {
  Presence presence = Presence::present;
  std::vector<ClosedGroup> closed_groups;
};

// A neighbour has not heard from it for the peer timeout. That only starts a StatusQuery.
struct Silence {};

// ---- About a group: ----

// Asks `members` for their RankStatus, and the neighbours of the `unresponsive` for a LinkStatus.
struct StatusQuery {
  RangeSet members;
  RangeSet unresponsive;
  uint64_t sequence = 0;  // of the collective in question, or 0
  bool urgent = false;
};

// Why a collective is slow or, if `sequence` is 0, the send or receive of `rank`.
struct Explanation {
  uint64_t sequence = 0;
  int rank = 0;
  std::string cause;
};

// Ends a query that found no failure.
struct QueryResult {
  std::vector<Explanation> explanations;
};

struct GroupFailure {
  uint32_t status = 0;
  std::string message;
  std::vector<int> ranks_at_fault;
  uint64_t first_sequence = 0;
};

// Which of a group's decisions a message is about: its shrink, or its nth agreement.
using Instance = uint64_t;
inline constexpr Instance kShrink = 0;

// Asks `members` for votes.
struct Ballot {
  enum class Stage : uint8_t {
    gathering,  // `ranks` are awaited
    proposing,  // the latest Proposal is this ballot's
    resigned,   // the leader has stopped, and `ranks` have no majority
  };

  RangeSet members;
  Stage stage = Stage::gathering;
  RangeSet ranks;
  Instance instance = kShrink;
};

// What a leader asks the others to accept. It is a topic apart from Ballot so that a higher ballot
// cannot replace it. Whoever hears that an acceptor has died then still hears what it accepted.
struct Proposal {
  RangeSet survivors;
  bool ok = false;
  Instance instance = kShrink;
};

struct Decision {
  std::vector<MemberId> survivors;
  bool ok = false;
  Instance instance = kShrink;
};

// ---- About the job. The subject is the member that asks: ----

// Asks every member for a SurveyReply about its last so many seconds.
struct SurveyQuery {
  uint32_t seconds = 0;
};

using Content = std::variant<MemberState, Silence, StatusQuery, QueryResult, GroupFailure, Ballot,
                             Decision, Proposal, SurveyQuery>;

// A later announcement replaces an earlier one with the same topic.
struct Topic {
  auto operator<=>(const Topic&) const = default;  // NOLINT(modernize-use-nullptr)

  template <class Kind>
  static Topic of(uint64_t subject, Instance instance = kShrink) {
    static const auto kind = static_cast<uint8_t>(Content(Kind{}).index());
    return {kind, subject, instance};
  }

  uint8_t kind = 0;
  uint64_t subject = 0;  // a member or a group
  Instance instance = kShrink;
};

struct Announcement {
  Topic topic() const;
  bool about_member() const {
    return std::holds_alternative<MemberState>(content) || std::holds_alternative<Silence>(content);
  }

  uint64_t subject = 0;
  Version version;
  MemberId author = 0;
  Content content;
};

// ---- Messages, which go to chosen members and concern a group ----

// Asks the recipient to dial the sender, whose own dial has not got through.
struct DialRequest {
  LaneId lane = LaneId::collectives;
  uint32_t attempt = 0;
};

struct DialFailed {
  LaneId lane = LaneId::collectives;
  std::string attempts;
  bool is_own_fault = false;
};

// The sender has closed the group.
struct Closed {
  Activity activity;
};

struct RankStatus {
  bool opened = false;
  Activity activity;
  Duration since_last_call{};
  std::optional<FailureReport> report;
};

// What the sender's link to a member shows.
struct LinkStatus {
  MemberId member = 0;
  Duration quiet_for{};
  bool host_responds = false;
};

struct Vote {
  enum class State : uint8_t { absent, calling, timed_out, withdrawn };

  Version ballot;
  State state = State::absent;
  std::vector<int> excluded;
  std::vector<int> blamed;
  std::optional<Version> accepted;  // the last ballot whose proposal it accepted
  bool ok = false;
  Instance instance = kShrink;
};

struct SurveyReply {
  uint32_t seconds = 0;
  std::string sample;
};

using Message = std::variant<DialRequest, DialFailed, Closed, RankStatus, LinkStatus, Vote,
                             Announcement, SocketRequest, SurveyReply>;

// ---- Records ----

// Each duration is the shortest that the sender knows of, so all members converge on the same ones.
struct Heartbeat {
  Duration peer_timeout{};
  Duration longest_interval{};
};

// Goes from neighbour to neighbour, toward each recipient.
struct RoutedMessage {
  MemberId sender = 0;
  std::vector<MemberId> recipients;
  uint32_t detour = 0;  // 0 takes the shortest route, and each other value a different one
  uint32_t hops = 0;
  GroupId group = 0;
  Message message;
};

// Goes to the author of an announcement, back along the route by which the announcement came.
struct Reply {
  MemberId sender = 0;
  Topic topic;
  Version version;
  uint32_t hops = 0;
  Message message;
};

using Record = std::variant<Heartbeat, Announcement, RoutedMessage, Reply>;

std::string encode(const Record& record);

// Throws unless the record is whole, and its members and enumerators exist. Only a group can check
// its ranks.
Record decode(WireReader& reader, int member_count);

}  // namespace convoke::membership
