// Feeds frames to a member that is connecting, asking for statuses and leading a shrink. The input
// is a run of: the sender, the tenths of a second that pass first, the frame's length, the frame.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "base/log.hpp"
#include "membership/membership.hpp"

namespace {

using namespace convoke;
using namespace std::chrono_literals;

constexpr int kMembers = 6;
constexpr int kRanks = 4;
constexpr GroupId kOpen = 1;
constexpr GroupId kShrinking = 2;
constexpr GroupId kLate = 3;

void require(bool condition) {
  if (!condition) std::abort();
}

void require_rank(int rank) { require(rank >= 0 && rank < kRanks); }

struct Network : ControlNetwork {
  Time now() const override { return time; }
  void dial(MemberId member, Purpose /*purpose*/) override {
    require(member > 0 && member < kMembers);
  }
  void send(MemberId member, std::string frame) override {
    require(member > 0 && member < kMembers && frame.size() <= kLargestControlFrame);
  }
  bool host_responds(MemberId member) const override { return member % 2 == 0; }
  bool has_witnessed_end_of(MemberId member) const override { return member == 1; }
  std::vector<MemberId> members_on_host() const override { return {0, 1, 2}; }
  void forget(GroupId /*group*/) override {}

  Time time = Time(1h);
};

struct Observer : GroupObserver {
  Activity activity() const override { return {{{.sequence = 1}}, 0, {1}}; }
  AgreementStatus agreement_status() const override { return {.finished = 1}; }
  void on_connection(LaneId /*lane*/, int rank, Connection /*connection*/) override {
    require_rank(rank);
  }
  void on_departure(int rank, bool /*orderly*/) override { require_rank(rank); }
  void on_failure(const Failure& failure) override {
    require(!std::exchange(failed, true) && failure.error.status != CONVOKE_OK);
    for (const int rank : failure.error.ranks_at_fault) require_rank(rank);
  }

  bool failed = false;
};

void pass(Duration span, Network& network, Membership& membership) {
  const Time end = network.time + span;
  while (membership.next_timer() <= end) {
    network.time = std::max(network.time, membership.next_timer());
    membership.on_timer();
  }
  network.time = end;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  set_stderr_log_level(CONVOKE_LOG_OFF);
  const std::vector<Member> members(kMembers);
  const membership::Roster ranks(members, {0, 1, 2, 3});
  Network network;
  const auto membership = Membership::create(network, 0, members, 2s);
  for (MemberId peer = 1; peer < kMembers; ++peer) membership->on_connected(peer, {}, {});
  for (const GroupId group : {kOpen, kShrinking}) {
    membership->open_group(group, ranks, std::make_shared<Observer>());
  }
  membership->connect(kOpen, LaneId::collectives, 3);
  membership->report(kOpen, {FailureReport::Kind::slow, {.sequence = 1}, {1}});
  membership->shrink(kShrinking, {}, network.time + 3s, [](const auto& result) {
    if (const auto* survivors = std::get_if<Survivors>(&result)) {
      for (const MemberId member : survivors->members) require_rank(member);
    }
  });

  std::string_view rest(reinterpret_cast<const char*>(data), size);
  while (rest.size() >= 3) {
    const std::string_view frame = rest.substr(3, static_cast<uint8_t>(rest[2]));
    pass(static_cast<uint8_t>(rest[1]) % 4 * 100ms, network, *membership);
    membership->on_frame(rest[0], frame);
    rest.remove_prefix(3 + frame.size());
  }
  membership->open_group(kLate, ranks, std::make_shared<Observer>());
  pass(1s, network, *membership);
  membership->leave();
  return 0;
}
