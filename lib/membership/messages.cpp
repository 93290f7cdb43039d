#include "membership/messages.hpp"

#include <algorithm>
#include <utility>

namespace convoke::membership {
namespace {

// ---- Each message's fields, in wire order. `io` is a Writer or a Reader. ----

void fields(auto& io, RangeSet::Range& m) { io(m.first, m.last, m.stride); }
void fields(auto& io, RangeSet& m) { io(m.ranges); }
void fields(auto& io, Version& m) { io(m.round, m.precedence, m.step); }
void fields(auto& io, Call& m) {
  io(m.sequence, m.count, m.detail, m.root, m.operation, m.dtype, m.op, m.flags);
}
void fields(auto& io, Activity& m) { io(m.recent_calls, m.finished, m.waiting_for); }
void fields(auto& io, FailureReport& m) { io(m.kind, m.call, m.ranks, m.detail); }
void fields(auto& io, ClosedGroup& m) { io(m.group, m.activity); }
void fields(auto& io, MemberState& m) { io(m.presence, m.closed_groups); }
void fields(auto& /*io*/, Silence& /*m*/) {}
void fields(auto& io, StatusQuery& m) { io(m.members, m.unresponsive, m.sequence, m.urgent); }
void fields(auto& io, Explanation& m) { io(m.sequence, m.rank, m.cause); }
void fields(auto& io, QueryResult& m) { io(m.explanations); }
void fields(auto& io, GroupFailure& m) {
  io(m.status, m.message, m.ranks_at_fault, m.first_sequence);
}
void fields(auto& io, Ballot& m) { io(m.members, m.stage, m.ranks, m.ok, m.instance); }
void fields(auto& io, Decision& m) { io(m.survivors, m.ok, m.instance); }
void fields(auto& io, Topic& m) { io(m.kind, m.subject, m.instance); }
void fields(auto& io, Announcement& m) { io(m.subject, m.version, m.author, m.content); }
void fields(auto& io, DialRequest& m) { io(m.lane, m.attempt); }
void fields(auto& io, DialFailed& m) { io(m.lane, m.attempts, m.is_own_fault); }
void fields(auto& io, Closed& m) { io(m.activity); }
void fields(auto& io, RankStatus& m) { io(m.opened, m.activity, m.since_last_call, m.report); }
void fields(auto& io, LinkStatus& m) { io(m.member, m.quiet_for, m.host_responds); }
void fields(auto& io, Proposal& m) { io(m.ballot, m.survivors, m.ok); }
void fields(auto& io, Vote& m) {
  io(m.ballot, m.state, m.excluded, m.blamed, m.accepted, m.ok, m.instance);
}
void fields(auto& io, Heartbeat& m) { io(m.peer_timeout, m.longest_interval); }
void fields(auto& io, RoutedMessage& m) {
  io(m.sender, m.recipients, m.detour, m.hops, m.group, m.message);
}
void fields(auto& io, Reply& m) { io(m.sender, m.topic, m.version, m.hops, m.message); }

class Writer {
 public:
  void operator()(const auto&... values) { (write(values), ...); }

  WireWriter wire;

 private:
  template <class T>
  void write(const T& value) {
    if constexpr (WireScalar<T>) {
      wire.put(value);
    } else {
      fields(*this, const_cast<T&>(value));
    }
  }
  void write(bool value) { wire.put<uint8_t>(value ? 1 : 0); }
  void write(Duration value) { wire.put<int64_t>(std::chrono::nanoseconds(value).count()); }
  void write(const std::string& value) { wire.put_string(value); }

  template <class T>
  void write(const std::vector<T>& values) {
    wire.put(static_cast<uint32_t>(values.size()));
    for (const T& value : values) write(value);
  }

  template <class T>
  void write(const std::optional<T>& value) {
    write(value.has_value());
    if (value) write(*value);
  }

  template <class... Kinds>
  void write(const std::variant<Kinds...>& value) {
    wire.put(static_cast<uint8_t>(value.index()));
    std::visit(*this, value);
  }
};

void require(bool condition, std::string_view what) {
  if (!condition) fail(CONVOKE_ERROR_SYSTEM, "a peer's message holds an unknown {}", what);
}

class Reader {
 public:
  Reader(WireReader& wire, int member_count) : wire_(wire), member_count_(member_count) {}

  void operator()(auto&... values) { (read(values), ...); }

 private:
  template <class T>
  void read(T& value) {
    if constexpr (WireScalar<T>) {
      value = wire_.get<T>();
    } else {
      fields(*this, value);
    }
    check(value);
  }
  void read(bool& value) { value = wire_.get<uint8_t>() != 0; }
  void read(Duration& value) {
    value = std::clamp<Duration>(std::chrono::nanoseconds(wire_.get<int64_t>()), {}, kLongestSpan);
  }
  void read(std::string& value) { value = wire_.get_string(); }

  // It grows as elements arrive, so a false count allocates nothing.
  template <class T>
  void read(std::vector<T>& values) {
    for (auto count = wire_.get<uint32_t>(); count > 0; --count) read(values.emplace_back());
  }

  template <class T>
  void read(std::optional<T>& value) {
    if (wire_.get<uint8_t>() != 0) read(value.emplace(T{}));
  }

  template <class... Kinds>
  void read(std::variant<Kinds...>& value) {
    const auto index = wire_.get<uint8_t>();
    require(index < sizeof...(Kinds), "kind");
    uint8_t candidate = 0;
    ((candidate++ == index ? read(value.template emplace<Kinds>()) : void()), ...);
  }

  void check_member(auto id) const {
    require(std::cmp_greater_equal(id, 0) && std::cmp_less(id, member_count_), "member");
  }

  void check(const auto& /*anything*/) const {}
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

  WireReader& wire_;
  int member_count_;
};

}  // namespace

Topic Announcement::topic() const {
  Topic topic{static_cast<uint8_t>(content.index()), subject};
  if (const auto* ballot = std::get_if<Ballot>(&content)) topic.instance = ballot->instance;
  if (const auto* decision = std::get_if<Decision>(&content)) topic.instance = decision->instance;
  return topic;
}

std::string encode(const Record& record) {
  Writer write;
  write(record);
  return write.wire.bytes();
}

Record decode(WireReader& reader, int member_count) {
  Record record;
  Reader(reader, member_count)(record);
  return record;
}

}  // namespace convoke::membership
