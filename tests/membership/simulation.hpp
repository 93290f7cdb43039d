// A cluster of Membership objects on a simulated network and clock. A seed decides everything.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "membership/membership.hpp"

namespace convoke::simulation {

using namespace std::chrono_literals;
using Action = std::function<void()>;
using ShrinkResult = std::variant<Survivors, Error>;

inline constexpr GroupId kWorld = 1;
inline constexpr Time kStart = Time(1h);

// Stands for a communicator, and records what it is told.
struct Observer : GroupObserver {
  Activity activity() const override { return doing; }
  AgreementStatus agreement_status() const override { return agreements; }
  void on_connection(LaneId lane, int rank, Connection connection) override;
  void on_departure(int rank, bool orderly) override;
  void on_failure(const Failure& reported) override;

  // Makes the next collective, and waits in it for `ranks`; with none, finishes it.
  Call call(Call next, std::vector<int> ranks = {});

  Activity doing;
  AgreementStatus agreements;
  std::set<std::pair<LaneId, int>> connections;
  std::map<int, bool> departures;
  std::optional<Failure> failure;
  std::optional<ShrinkResult> shrunk;
  bool broke_contract = false;  // it was told something twice, or out of order
  std::function<void(int)> after_departure;
  Action after_failure;
};

// How long a rank's control thread is busy. Meanwhile, what arrives for it waits.
struct Costs {
  Duration handshake{};  // at each end. If set, the handshake also takes three round trips
  Duration frame{};      // at each end
  Duration byte{};       // at each end, on the wire and to encode or decode its record
};

struct Options {
  int size = 8;
  uint64_t seed = 1;
  Duration peer_timeout = 60s;
  std::map<MemberId, Duration> peer_timeouts;  // exceptions
  std::function<int(MemberId)> other_jobs = [](MemberId) { return 0; };
  Duration shortest_delay = 10us;
  Duration longest_delay = 500us;  // beyond the shortest
  Costs costs;
  std::function<bool(MemberId, MemberId)> can_dial = [](MemberId, MemberId) { return true; };
  bool firewalls_reject = false;  // rather than drop
  std::function<int(MemberId)> host_of = std::identity();
};

class Cluster {
 public:
  // Connects the graph and opens kWorld on every member.
  explicit Cluster(Options options);
  ~Cluster();

  int size() const { return options_.size; }
  Time now() const { return now_; }
  std::vector<MemberId> everyone() const;
  uint64_t random(uint64_t bound) { return random_() % bound; }
  Duration random(Duration bound) { return Duration(random(static_cast<uint64_t>(bound.count()))); }

  Membership& operator[](MemberId member);
  Observer& open(MemberId member, GroupId group, std::vector<MemberId> members);
  Observer& observer(MemberId member, GroupId group = kWorld);
  bool contracts_kept() const;

  // The result goes to the group's observer.
  void shrink(MemberId member, GroupId group = kWorld, std::vector<int> exclude = {},
              Duration timeout = 600s, Action then = {});

  // Runs `action` in the member's process: late if it is stopped, and never if it has ended.
  void schedule(MemberId member, Duration delay, Action action);
  void schedule(Duration delay, Action action);

  bool step(Time limit);
  void run_for(Duration span);
  bool run_until(const std::function<bool()>& condition, Duration limit);

  void kill(MemberId member);
  void leave(MemberId member);
  void stop(MemberId member);
  void resume(MemberId member);
  void use_up_descriptors(MemberId member);  // it can then neither dial nor accept
  bool is_alive(MemberId member) const;

  // Whether `witness` was sent the goodbye of a member that has ended, or shares its host.
  bool can_confirm_end(MemberId witness, MemberId ended) const;

  // Cuts hold packets back, as TCP does until a path heals.
  void cut(MemberId a, MemberId b);
  void partition(const std::vector<MemberId>& side);
  // A firewall between the side and the others resets their links and refuses their dials.
  void reject(const std::vector<MemberId>& side);

  void heal();
  void reset_link(MemberId a, MemberId b);

  // How long after the accepting end a lane's dialling end finishes its handshake.
  Duration handshake_lag{};

  // The members to which some other member has stopped reconnecting its lanes.
  std::set<MemberId> given_up_on;

  struct Traffic {
    size_t frames = 0;
    size_t bytes = 0;
    size_t dials = 0;
    size_t timers = 0;
  } traffic;
  size_t most_bytes_sent() const;  // by one member, since the start

 private:
  class Node;

  struct Event {
    Time time;
    uint64_t order;
    Action action;
  };

  // One direction between two hosts.
  struct Wire {
    bool is_cut = false;
    bool rejects = false;
    Time last_arrival;
    std::vector<Action> held;
  };

  void at(Time time, Action action);
  Wire& wire(MemberId from, MemberId to) { return wires_[from][to]; }
  Duration random_delay() { return options_.shortest_delay + random(options_.longest_delay); }
  Observer& open_shared(MemberId member, GroupId group, const membership::Roster& roster);
  void transmit(MemberId from, MemberId to, Action arrive);
  void rearm_touched_nodes();

  Options options_;
  std::mt19937_64 random_;
  Time now_ = kStart;
  uint64_t next_order_ = 0;
  std::vector<Event> events_;  // a heap
  std::vector<Member> members_;
  std::map<int, std::vector<MemberId>> hosts_;
  std::vector<std::map<MemberId, Wire>> wires_;  // those that have been used or cut
  std::vector<std::unique_ptr<Node>> nodes_;
  std::vector<MemberId> touched_;
};

}  // namespace convoke::simulation
