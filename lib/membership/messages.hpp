// Everything that members say over the control graph. A frame is a run of records.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/wire.hpp"
#include "membership/group.hpp"

namespace convoke::membership {

// Stands for kForever, and can be added to a time.
inline constexpr Duration kLongestSpan = std::chrono::hours(24 * 365 * 10);

class MemberSet {
 public:
  MemberSet() = default;
  explicit MemberSet(std::span<const MemberId> members);

  bool contains(MemberId member) const;

  std::string bits;
};

// Orders the bulletins of one topic.
struct Version {
  auto operator<=>(const Version&) const = default;  // NOLINT(modernize-use-nullptr)

  bool same_attempt(const Version& other) const {
    return round == other.round && precedence == other.precedence;
  }

  uint32_t round = 0;
  uint32_t precedence = 0;  // decides between members that start the same round
  uint32_t step = 0;
};

// ---- News, which reaches every member. First, about a member: ----

enum class Presence : uint8_t {
  present,
  disconnected,  // a link to it closed and stays closed; it denies this if it is alive
  died,          // and the redial was refused
  left,          // it said goodbye
};

// What a member last did in a group that it has closed.
struct Farewell {
  GroupId group = 0;
  Activity activity;
};

struct Fate {
  Presence presence = Presence::present;
  std::vector<Farewell> farewells;
};

// A neighbour has not heard from it for the peer timeout. That starts inquiries, and no more.
struct Silence {};

// ---- About a group: ----

// Asks for testimony.
struct Inquiry {
  MemberSet audience;
  bool urgent = false;
};

// Asks again, and asks the neighbours of those who have not answered for sightings.
struct Search {
  MemberSet audience;
  MemberSet absentees;
};

struct Explanation {
  std::vector<int> ranks;  // those whose slow call it explains
  std::string cause;
};

// Ends an inquiry that found no failure.
struct Finding {
  std::vector<Explanation> explanations;
};

struct Verdict {
  uint32_t status = 0;
  std::string message;
  std::vector<int> ranks_at_fault;
  uint64_t first_sequence = 0;
};

// Which of a group's decisions a message is about: its shrink, or its nth agreement.
using Instance = uint64_t;
inline constexpr Instance kShrink = 0;

// Asks for votes.
struct Ballot {
  enum class Stage : uint8_t {
    gathering,  // `ranks` are awaited
    proposing,  // `ranks` are to survive, with the answer `ok`
    resigned,   // the leader has stopped, and `ranks` have no majority
  };

  MemberSet audience;
  Stage stage = Stage::gathering;
  std::vector<int> ranks;
  bool ok = false;
  Instance instance = kShrink;
};

struct Decision {
  std::vector<MemberId> survivors;
  bool ok = false;
  Instance instance = kShrink;
};

using News = std::variant<Fate, Silence, Inquiry, Search, Finding, Verdict, Ballot, Decision>;

struct Topic {
  auto operator<=>(const Topic&) const = default;  // NOLINT(modernize-use-nullptr)

  template <class Kind>
  static Topic of(uint64_t subject, Instance instance = kShrink) {
    static const auto kind = static_cast<uint8_t>(News(Kind{}).index());
    return {kind, subject, instance};
  }

  uint8_t kind = 0;
  uint64_t subject = 0;  // a member or a group
  Instance instance = kShrink;
};

struct Bulletin {
  Topic topic() const;
  bool about_member() const {
    return std::holds_alternative<Fate>(news) || std::holds_alternative<Silence>(news);
  }

  uint64_t subject = 0;
  Version version;
  MemberId author = 0;
  News news;
};

// ---- Notes, which go to chosen members and concern a group ----

struct DialRequest {
  LaneId lane = LaneId::collectives;
  uint32_t attempt = 0;
};

struct DialFailed {
  LaneId lane = LaneId::collectives;
  std::string attempts;
};

struct Closed {
  Activity activity;
};

// Answers an inquiry.
struct Testimony {
  Version inquiry;
  bool opened = false;
  Activity activity;
  Duration since_last_call{};
  std::optional<FailureReport> report;
};

// What the link to a member shows.
struct Sighting {
  MemberId member = 0;
  Duration quiet_for{};
  bool host_responds = false;
};

struct Sightings {
  Version inquiry;
  std::vector<Sighting> sightings;
};

struct Proposal {
  Version ballot;
  std::vector<int> survivors;
  bool ok = false;
};

struct Vote {
  enum class Stance : uint8_t { absent, calling, timed_out, withdrawn };

  Version ballot;
  Stance stance = Stance::absent;
  std::vector<int> excluded;
  std::vector<int> blamed;
  std::optional<Proposal> accepted;
  bool ok = false;
  Instance instance = kShrink;
};

using Note = std::variant<DialRequest, DialFailed, Closed, Testimony, Sightings, Vote, Bulletin>;

// ---- Records ----

struct Heartbeat {
  Duration peer_timeout{};  // the shortest that the sender knows of
};

// Finds its own way to each recipient.
struct Letter {
  MemberId sender = 0;
  std::vector<MemberId> recipients;
  uint32_t detour = 0;  // 0 takes the shortest way, and each other value takes its own
  uint32_t hops = 0;
  GroupId group = 0;
  Note note;
};

// Goes to the author of a topic's latest bulletin, back along the way that it came.
struct Reply {
  MemberId sender = 0;
  Topic topic;
  uint32_t hops = 0;
  Note note;
};

using Record = std::variant<Heartbeat, Bulletin, Letter, Reply>;

std::string encode(const Record& record);

// Throws unless the record is whole, and its members and enumerators exist. Only a group can check
// its ranks.
Record decode(WireReader& reader, int member_count);

}  // namespace convoke::membership
