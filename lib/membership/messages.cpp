#include "membership/messages.hpp"

#include <algorithm>
#include <utility>

#include "base/serialize.hpp"

namespace convoke::membership {
namespace {

void require(bool condition, std::string_view what) {
  if (!condition) fail(CONVOKE_ERROR_SYSTEM, "a peer's message holds an unknown {}", what);
}

// Each message's fields, in wire order, and what they may hold.
struct Schema {
  static void fields(auto& io, RangeSet::Range& m) { io(m.first, m.last, m.stride); }
  static void fields(auto& io, RangeSet& m) { io(m.ranges); }
  static void fields(auto& io, Version& m) { io(m.round, m.precedence, m.step); }
  static void fields(auto& io, Call& m) {
    io(m.sequence, m.count, m.detail, m.root, m.operation, m.dtype, m.op, m.flags);
  }
  static void fields(auto& io, Activity& m) { io(m.recent_calls, m.finished, m.waiting_for); }
  static void fields(auto& io, FailureReport& m) { io(m.kind, m.call, m.ranks, m.detail); }
  static void fields(auto& io, ClosedGroup& m) { io(m.group, m.activity); }
  static void fields(auto& io, MemberState& m) { io(m.presence, m.closed_groups); }
  static void fields(auto& /*io*/, Silence& /*m*/) {}
  static void fields(auto& io, StatusQuery& m) {
    io(m.members, m.unresponsive, m.sequence, m.urgent);
  }
  static void fields(auto& io, Explanation& m) { io(m.sequence, m.rank, m.cause); }
  static void fields(auto& io, QueryResult& m) { io(m.explanations); }
  static void fields(auto& io, GroupFailure& m) {
    io(m.status, m.message, m.ranks_at_fault, m.first_sequence);
  }
  static void fields(auto& io, Ballot& m) { io(m.members, m.stage, m.ranks, m.instance); }
  static void fields(auto& io, Decision& m) { io(m.survivors, m.ok, m.instance); }
  static void fields(auto& io, Topic& m) { io(m.kind, m.subject, m.instance); }
  static void fields(auto& io, Announcement& m) { io(m.subject, m.version, m.author, m.content); }
  static void fields(auto& io, DialRequest& m) { io(m.lane, m.attempt); }
  static void fields(auto& io, DialFailed& m) { io(m.lane, m.attempts, m.is_own_fault); }
  static void fields(auto& io, Closed& m) { io(m.activity); }
  static void fields(auto& io, RankStatus& m) {
    io(m.opened, m.activity, m.since_last_call, m.report);
  }
  static void fields(auto& io, LinkStatus& m) { io(m.member, m.quiet_for, m.host_responds); }
  static void fields(auto& io, Proposal& m) { io(m.survivors, m.ok, m.instance); }
  static void fields(auto& io, SocketRequest& m) { io(m.socket, m.is_closing, m.attempt); }
  static void fields(auto& io, Vote& m) {
    io(m.ballot, m.state, m.excluded, m.blamed, m.accepted, m.ok, m.instance);
  }
  static void fields(auto& io, SurveyQuery& m) { io(m.seconds); }
  static void fields(auto& io, SurveyReply& m) { io(m.seconds, m.sample); }
  static void fields(auto& io, Heartbeat& m) { io(m.peer_timeout, m.longest_interval); }
  static void fields(auto& io, RoutedMessage& m) {
    io(m.sender, m.recipients, m.detour, m.hops, m.group, m.message);
  }
  static void fields(auto& io, Reply& m) { io(m.sender, m.topic, m.version, m.hops, m.message); }

  void check_member(auto id) const {
    require(std::cmp_greater_equal(id, 0) && std::cmp_less(id, member_count), "member");
  }

  void check(const auto& /*anything*/) const {}
  void check(Duration& span) const { span = std::clamp<Duration>(span, {}, kLongestSpan); }
  void check(const RangeSet::Range& range) const { require(range.stride > 0, "range"); }
  void check(LaneId lane) const { require(lane <= LaneId::messages, "lane"); }
  void check(Presence presence) const { require(presence <= Presence::left, "presence"); }
  void check(FailureReport::Kind kind) const {
    require(kind <= FailureReport::Kind::mismatch, "report");
  }
  void check(Ballot::Stage stage) const { require(stage <= Ballot::Stage::resigned, "stage"); }
  void check(Vote::State state) const { require(state <= Vote::State::withdrawn, "vote"); }
  void check(const GroupFailure& failure) const {
    require(failure.status > CONVOKE_OK && failure.status <= CONVOKE_ERROR_SYSTEM, "status");
  }
  void check(const Decision& decision) const {
    for (const MemberId member : decision.survivors) check_member(member);
  }
  void check(const Announcement& announcement) const {
    check_member(announcement.author);
    if (announcement.about_member()) check_member(announcement.subject);
  }
  void check(const LinkStatus& link) const { check_member(link.member); }
  void check(const RoutedMessage& routed) const {
    check_member(routed.sender);
    for (const MemberId member : routed.recipients) check_member(member);
  }
  void check(const Reply& reply) const { check_member(reply.sender); }

  int member_count;
};

}  // namespace

Topic Announcement::topic() const {
  Topic topic{static_cast<uint8_t>(content.index()), subject};
  if (const auto* ballot = std::get_if<Ballot>(&content)) topic.instance = ballot->instance;
  if (const auto* decision = std::get_if<Decision>(&content)) topic.instance = decision->instance;
  if (const auto* proposal = std::get_if<Proposal>(&content)) topic.instance = proposal->instance;
  if (const auto* survey = std::get_if<SurveyQuery>(&content)) topic.instance = survey->seconds;
  return topic;
}

std::string encode(const Record& record) {
  FieldWriter<Schema> write;
  write(record);
  return write.wire.bytes();
}

Record decode(WireReader& reader, int member_count) {
  Record record;
  FieldReader(reader, Schema{member_count})(record);
  return record;
}

}  // namespace convoke::membership
