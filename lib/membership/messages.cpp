#include "membership/messages.hpp"

#include <algorithm>
#include <utility>

namespace convoke::membership {
namespace {

// ---- Each message's fields, in wire order. `io` is a Writer or a Reader. ----

void fields(auto& io, MemberSet& m) { io(m.bits); }
void fields(auto& io, Version& m) { io(m.round, m.precedence, m.step); }
void fields(auto& io, Call& m) {
  io(m.sequence, m.count, m.detail, m.root, m.operation, m.dtype, m.op, m.flags);
}
void fields(auto& io, Activity& m) { io(m.recent_calls, m.finished, m.waiting_for); }
void fields(auto& io, FailureReport& m) { io(m.kind, m.call, m.ranks, m.detail); }
void fields(auto& io, Farewell& m) { io(m.group, m.activity); }
void fields(auto& io, Fate& m) { io(m.presence, m.farewells); }
void fields(auto& /*io*/, Silence& /*m*/) {}
void fields(auto& io, Inquiry& m) { io(m.audience, m.urgent); }
void fields(auto& io, Search& m) { io(m.audience, m.absentees); }
void fields(auto& io, Explanation& m) { io(m.ranks, m.cause); }
void fields(auto& io, Finding& m) { io(m.explanations); }
void fields(auto& io, Verdict& m) { io(m.status, m.message, m.ranks_at_fault, m.first_sequence); }
void fields(auto& io, Ballot& m) { io(m.audience, m.stage, m.ranks, m.ok, m.instance); }
void fields(auto& io, Decision& m) { io(m.survivors, m.ok, m.instance); }
void fields(auto& io, Topic& m) { io(m.kind, m.subject, m.instance); }
void fields(auto& io, Bulletin& m) { io(m.subject, m.version, m.author, m.news); }
void fields(auto& io, DialRequest& m) { io(m.lane, m.attempt); }
void fields(auto& io, DialFailed& m) { io(m.lane, m.attempts); }
void fields(auto& io, Closed& m) { io(m.activity); }
void fields(auto& io, Testimony& m) {
  io(m.inquiry, m.opened, m.activity, m.since_last_call, m.report);
}
void fields(auto& io, Sighting& m) { io(m.member, m.quiet_for, m.host_responds); }
void fields(auto& io, Sightings& m) { io(m.inquiry, m.sightings); }
void fields(auto& io, Proposal& m) { io(m.ballot, m.survivors, m.ok); }
void fields(auto& io, Vote& m) {
  io(m.ballot, m.stance, m.excluded, m.blamed, m.accepted, m.ok, m.instance);
}
void fields(auto& io, Heartbeat& m) { io(m.peer_timeout); }
void fields(auto& io, Letter& m) { io(m.sender, m.recipients, m.detour, m.hops, m.group, m.note); }
void fields(auto& io, Reply& m) { io(m.sender, m.topic, m.hops, m.note); }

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
  void check(LaneId lane) const { require(lane <= LaneId::messages, "lane"); }
  void check(Presence presence) const { require(presence <= Presence::left, "fate"); }
  void check(FailureReport::Kind kind) const {
    require(kind <= FailureReport::Kind::deadline, "report");
  }
  void check(Ballot::Stage stage) const { require(stage <= Ballot::Stage::resigned, "stage"); }
  void check(Vote::Stance stance) const { require(stance <= Vote::Stance::withdrawn, "stance"); }
  void check(const Verdict& verdict) const {
    require(verdict.status > CONVOKE_OK && verdict.status <= CONVOKE_ERROR_SYSTEM, "status");
  }
  void check(const Decision& decision) const {
    for (const MemberId member : decision.survivors) check_member(member);
  }
  void check(const Bulletin& bulletin) const {
    check_member(bulletin.author);
    if (bulletin.about_member()) check_member(bulletin.subject);
  }
  void check(const Sighting& sighting) const { check_member(sighting.member); }
  void check(const Letter& letter) const {
    check_member(letter.sender);
    for (const MemberId member : letter.recipients) check_member(member);
  }
  void check(const Reply& reply) const { check_member(reply.sender); }

  WireReader& wire_;
  int member_count_;
};

}  // namespace

MemberSet::MemberSet(std::span<const MemberId> members) {
  for (const MemberId member : members) {
    const size_t byte = static_cast<size_t>(member) / 8;
    bits.resize(std::max(bits.size(), byte + 1));
    bits[byte] = static_cast<char>(bits[byte] | 1 << member % 8);
  }
}

bool MemberSet::contains(MemberId member) const {
  const size_t byte = static_cast<size_t>(member) / 8;
  return byte < bits.size() && (bits[byte] >> member % 8 & 1) != 0;
}

Topic Bulletin::topic() const {
  Topic topic{static_cast<uint8_t>(news.index()), subject};
  if (const auto* ballot = std::get_if<Ballot>(&news)) topic.instance = ballot->instance;
  if (const auto* decision = std::get_if<Decision>(&news)) topic.instance = decision->instance;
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
