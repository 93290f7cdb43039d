#include "simulation.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "base/text.hpp"

namespace convoke::simulation {

void Observer::on_connection(LaneId lane, int rank, Connection /*connection*/) {
  broke_contract |= !connections.emplace(lane, rank).second || departures.contains(rank);
}

void Observer::on_departure(int rank, bool orderly) {
  broke_contract |= !departures.emplace(rank, orderly).second;
  if (after_departure) after_departure(rank);
}

void Observer::on_failure(const Failure& reported) {
  broke_contract |= failure.has_value();
  failure = reported;
  if (after_failure) after_failure();
}

Call Observer::call(Call next, std::vector<int> ranks) {
  next.sequence = doing.recent_calls.size() + 1;
  doing.recent_calls.push_back(next);
  if (ranks.empty()) doing.finished = next.sequence;
  doing.waiting_for = std::move(ranks);
  return next;
}

// A process, and its host's kernel.
class Cluster::Node final : public ControlNetwork {
 public:
  using Target = std::pair<MemberId, Purpose>;

  Node(Cluster& cluster, MemberId self, Duration peer_timeout)
      : peer_timeout(peer_timeout), cluster_(cluster), self_(self) {}

  Time now() const override { return cluster_.now_; }

  void dial(MemberId member, Purpose purpose) override {
    const Target target{member, purpose};
    if (connected_.contains(target) || dials_.contains(target)) return;
    const uint64_t id = dials_[target] = ++cluster_.traffic.dials;
    cluster_.at(after(now(), peer_timeout), [=, this] { fail_dial(target, id, false, "silent"); });
    if (is_out_of_descriptors) {
      cluster_.schedule(1us, [=, this] { fail_dial(target, id, false, "too many open files"); });
    } else if (cluster_.wire(self_, member).rejects) {
      const bool gone = reached_.contains(member);
      cluster_.schedule(100us, [=, this] { fail_dial(target, id, gone, "refused"); });
    } else if (cluster_.options_.can_dial(self_, member) || shares_host(member)) {
      spend(costs().handshake);
      cluster_.transmit(self_, member, [=, this] { peer(member).on_connect(self_, purpose, id); });
    } else if (cluster_.options_.firewalls_reject) {
      cluster_.schedule(1ms, [=, this] { fail_dial(target, id, false, "rejected"); });
    }
  }

  void send(MemberId member, std::string frame) override {
    if (!connected_.contains({member, {}})) return;
    ++cluster_.traffic.frames;
    cluster_.traffic.bytes += frame.size();
    bytes_sent += frame.size();
    const Duration cost = costs().frame + static_cast<int>(frame.size()) * costs().byte;
    spend(cost);
    Action read = [&to = peer(member), from = self_, frame = std::move(frame)] {
      if (to.connected_.contains({from, {}})) to.membership->on_frame(from, frame);
    };
    tell(member, std::move(read), cost);
  }

  bool host_responds(MemberId member) const override {
    return !cluster_.wire(self_, member).is_cut;
  }

  bool has_witnessed_end_of(MemberId member) const override {
    return shares_host(member) && !peer(member).alive;
  }

  std::vector<MemberId> members_on_host() const override {
    return cluster_.hosts_.at(cluster_.options_.host_of(self_));
  }

  void set_present(MemberId member, bool is_present) override {
    if (!is_present) cluster_.given_up_on.insert(member);
  }

  void forget(GroupId group) override {
    const auto in_group = [&](const Target& t) {
      return !t.second.control && t.second.group == group;
    };
    std::erase_if(connected_, in_group);
    std::erase_if(dials_, [&](const auto& entry) { return in_group(entry.first); });
  }

  void run(Action action) {
    if (stopped) return backlog.push_back(std::move(action));
    if (!alive) return;
    cluster_.touched_.push_back(self_);
    action();
  }

  void rearm() {
    const Time due = std::max(membership->next_timer(), now());
    if (!alive || due >= armed_) return;
    armed_ = due;
    cluster_.at(due, [this, due] {
      if (armed_ != due) return;
      run([this] {
        armed_ = kNever;
        if (membership->next_timer() > now()) return;
        ++cluster_.traffic.timers;
        membership->on_timer();
      });
    });
  }

  void end() {
    alive = stopped = false;
    backlog.clear();
    for (MemberId member = 0; member < cluster_.size(); ++member) {
      Node& other = peer(member);
      if (connected_.contains({member, {}}) || other.connected_.contains({self_, {}})) {
        tell(member, [&other, from = self_] { other.close_link(from); });
      }
      for (const auto& [target, id] : other.dials_) {
        if (target.first != self_ || !cluster_.options_.can_dial(member, self_)) continue;
        cluster_.transmit(self_, member, [&other, target = target, id = id] {
          other.fail_dial(target, id, false, "reset");
        });
      }
    }
  }

  void reset_link(MemberId member) {
    Node& other = peer(member);
    if (!connected_.contains({member, {}}) || !other.connected_.contains({self_, {}})) return;
    tell(member, [&other, from = self_] { other.close_link(from); });
    other.tell(self_, [this, member] { close_link(member); });
  }

  void leave() {
    membership->leave();
    for (const auto& [member, purpose] : connected_) {
      if (alive && purpose.control) bade_farewell_.insert(member);
    }
  }

  bool can_confirm_end(MemberId member) const {
    return shares_host(member) || peer(member).bade_farewell_.contains(self_);
  }

  const Duration peer_timeout;
  std::unique_ptr<Membership> membership;
  std::map<GroupId, std::shared_ptr<simulation::Observer>> observers;
  bool alive = true;
  bool stopped = false;
  bool is_out_of_descriptors = false;
  std::vector<Action> backlog;
  Time busy_until;
  size_t bytes_sent = 0;

 private:
  Node& peer(MemberId member) const { return *cluster_.nodes_[member]; }

  bool shares_host(MemberId member) const {
    return cluster_.options_.host_of(member) == cluster_.options_.host_of(self_);
  }

  const Costs& costs() const { return cluster_.options_.costs; }
  void spend(Duration cost) { busy_until = std::max(busy_until, now()) + cost; }

  // Timers do not queue behind this work, so a busy rank gets no extra time to hear its peers.
  void run_in_turn(Action action, Duration cost) {
    const Time turn = busy_until;
    spend(cost);
    if (turn <= now()) return run(std::move(action));
    cluster_.at(turn, [this, action = std::move(action)]() mutable { run(std::move(action)); });
  }

  void tell(MemberId member, Action action, Duration cost = {}) {
    cluster_.transmit(self_, member,
                      [&to = peer(member), action = std::move(action), cost]() mutable {
                        to.run_in_turn(std::move(action), cost);
                      });
  }

  // The first of a handshake's six trips has been made, and on_dial makes the last.
  void on_connect(MemberId from, Purpose purpose, uint64_t id) {
    if (!alive || costs().handshake == Duration{}) return on_dial(from, purpose, id);
    Duration trips{};
    for (int trip = 0; trip < 4; ++trip) trips += cluster_.random_delay();
    cluster_.schedule(trips, [=, this] {
      run_in_turn([=, this] { on_dial(from, purpose, id); }, costs().handshake);
    });
  }

  void on_dial(MemberId from, Purpose purpose, uint64_t id) {
    Node& dialler = peer(from);
    const Target back{self_, purpose};
    if (!alive) {
      // As on a real network, only a member that was reached before is known to be gone.
      const bool gone = shares_host(from) || dialler.reached_.contains(self_);
      return cluster_.transmit(self_, from,
                               [=, &dialler] { dialler.fail_dial(back, id, gone, "refused"); });
    }
    run([=, this, &dialler] {
      if (is_out_of_descriptors) return membership->on_out_of_descriptors("cannot accept");
      if (!dialler.alive || !dialler.dials_.contains(back) || dialler.dials_[back] != id) return;
      if (connected_.contains({from, purpose}) || dialler.connected_.contains(back)) return;
      if (!purpose.control && !membership->has_room_for(purpose.group)) {
        return cluster_.schedule(from, 256ms, [=, &dialler] {
          if (dialler.dials_.erase(back) != 0) dialler.dial(back.first, purpose);
        });
      }
      const Action finish = [=, &dialler] { dialler.adopt(back); };
      dialler.dials_[back] = 0;  // it can no longer fail
      if (purpose.control) {
        tell(from, finish);
      } else {
        tell(from, [=, this] { cluster_.schedule(from, cluster_.handshake_lag, finish); });
      }
      adopt({from, purpose});
    });
  }

  void adopt(const Target& target) {
    dials_.erase(target);
    connected_.insert(target);
    if (cluster_.options_.can_dial(self_, target.first)) reached_.insert(target.first);
    membership->on_connected(target.first, target.second, {});
  }

  void fail_dial(const Target& target, uint64_t id, bool gone, const char* why) {
    run([=, this] {
      const auto found = dials_.find(target);
      if (found == dials_.end() || found->second != id || id == 0) return;
      dials_.erase(found);
      membership->on_dial_failed(target.first, target.second,
                                 {.member_gone = gone,
                                  .attempts = text("address {}: {}", target.first, why),
                                  .is_own_fault = is_out_of_descriptors});
    });
  }

  void close_link(MemberId member) {
    if (connected_.erase({member, {}}) != 0) membership->on_link_closed(member);
  }

  Cluster& cluster_;
  MemberId self_;
  std::set<Target> connected_;
  std::map<Target, uint64_t> dials_;
  std::set<MemberId> reached_;
  std::set<MemberId> bade_farewell_;
  Time armed_ = kNever;
};

namespace {

constexpr auto kLater = [](const auto& a, const auto& b) {
  return a.time != b.time ? a.time > b.time : a.order > b.order;
};

}  // namespace

Cluster::Cluster(Options options)
    : options_(std::move(options)), random_(options_.seed), wires_(size()) {
  for (MemberId member = 0; member < size(); ++member) {
    members_.push_back({text("node-{}", member / 4), 4000 + member});
    hosts_[options_.host_of(member)].push_back(member);
    options_.peer_timeouts.try_emplace(member, options_.peer_timeout);
    nodes_.push_back(std::make_unique<Node>(*this, member, options_.peer_timeouts[member]));
  }
  const membership::Roster world(members_, everyone());
  for (MemberId member = 0; member < size(); ++member) {
    Node& node = *nodes_[member];
    node.membership =
        Membership::create(node, member, members_, node.peer_timeout, options_.other_jobs(member));
    open_shared(member, kWorld, world);
  }
  for (const auto& node : nodes_) {
    if (!run_until([&] { return node->membership->missing_neighbours().empty(); }, 1s)) {
      throw std::runtime_error("the control graph did not connect");
    }
  }
}

Cluster::~Cluster() = default;

std::vector<MemberId> Cluster::everyone() const {
  std::vector<MemberId> members(size());
  std::iota(members.begin(), members.end(), 0);
  return members;
}

Membership& Cluster::operator[](MemberId member) {
  touched_.push_back(member);
  return *nodes_[member]->membership;
}

Observer& Cluster::open(MemberId member, GroupId group, std::vector<MemberId> members) {
  return open_shared(member, group, {members_, std::move(members)});
}

Observer& Cluster::open_shared(MemberId member, GroupId group, const membership::Roster& roster) {
  const auto opened = nodes_[member]->observers[group] = std::make_shared<Observer>();
  (*this)[member].open_group(group, roster, opened);
  return *opened;
}

Observer& Cluster::observer(MemberId member, GroupId group) {
  return *nodes_[member]->observers.at(group);
}

size_t Cluster::most_bytes_sent() const {
  size_t most = 0;
  for (const auto& node : nodes_) most = std::max(most, node->bytes_sent);
  return most;
}

bool Cluster::contracts_kept() const {
  for (const auto& node : nodes_) {
    for (const auto& [group, observer] : node->observers) {
      if (observer->broke_contract) return false;
    }
  }
  return true;
}

void Cluster::shrink(MemberId member, GroupId group, std::vector<int> exclude, Duration timeout,
                     Action then) {
  Observer& caller = observer(member, group);
  caller.shrunk.reset();
  (*this)[member].shrink(group, std::move(exclude), now_ + timeout,
                         [&caller, then = std::move(then)](ShrinkResult result) {
                           caller.broke_contract |= caller.shrunk.has_value();
                           caller.shrunk = std::move(result);
                           if (then) then();
                         });
}

void Cluster::schedule(MemberId member, Duration delay, Action action) {
  schedule(delay, [this, member, action = std::move(action)] { nodes_[member]->run(action); });
}

void Cluster::schedule(Duration delay, Action action) { at(now_ + delay, std::move(action)); }

bool Cluster::step(Time limit) {
  rearm_touched_nodes();
  if (events_.empty() || events_.front().time > limit) return false;
  std::pop_heap(events_.begin(), events_.end(), kLater);
  const Event event = std::move(events_.back());
  events_.pop_back();
  now_ = event.time;
  event.action();
  return true;
}

void Cluster::run_for(Duration span) {
  run_until([] { return false; }, span);
}

bool Cluster::run_until(const std::function<bool()>& condition, Duration limit) {
  const Time end = now_ + limit;
  while (!condition()) {
    if (step(end)) continue;
    now_ = end;
    return false;
  }
  return true;
}

void Cluster::kill(MemberId member) {
  if (is_alive(member)) nodes_[member]->end();
}

void Cluster::leave(MemberId member) {
  nodes_[member]->leave();
  kill(member);
}

void Cluster::stop(MemberId member) { nodes_[member]->stopped = is_alive(member); }

// A process that wakes may run its timers and its callers before it reads what has piled up.
void Cluster::resume(MemberId member) {
  Node& node = *nodes_[member];
  if (!std::exchange(node.stopped, false)) return;
  if (random(2) == 0) (*this)[member].on_timer();
  for (Action& action : std::exchange(node.backlog, {})) node.run(std::move(action));
}

void Cluster::use_up_descriptors(MemberId member) { nodes_[member]->is_out_of_descriptors = true; }

bool Cluster::is_alive(MemberId member) const { return nodes_[member]->alive; }

bool Cluster::can_confirm_end(MemberId witness, MemberId ended) const {
  return nodes_[witness]->can_confirm_end(ended);
}

void Cluster::cut(MemberId a, MemberId b) { wire(a, b).is_cut = wire(b, a).is_cut = true; }

void Cluster::partition(const std::vector<MemberId>& side) {
  for (MemberId other = 0; other < size(); ++other) {
    if (std::find(side.begin(), side.end(), other) != side.end()) continue;
    for (const MemberId member : side) cut(member, other);
  }
}

void Cluster::reject(const std::vector<MemberId>& side) {
  for (MemberId other = 0; other < size(); ++other) {
    if (std::find(side.begin(), side.end(), other) != side.end()) continue;
    for (const MemberId member : side) {
      wire(member, other).rejects = wire(other, member).rejects = true;
      reset_link(member, other);
    }
  }
}

// Each path recovers in its own time.
void Cluster::heal() {
  for (auto& wires : wires_) {
    for (auto& [to, path] : wires) {
      path.rejects = false;
      if (!path.is_cut) continue;
      schedule(random(20ms), [&healing = path] {
        healing.is_cut = false;
        for (const Action& arrive : std::exchange(healing.held, {})) arrive();
      });
    }
  }
}

void Cluster::reset_link(MemberId a, MemberId b) { nodes_[a]->reset_link(b); }

void Cluster::at(Time time, Action action) {
  events_.push_back({time, next_order_++, std::move(action)});
  std::push_heap(events_.begin(), events_.end(), kLater);
}

void Cluster::transmit(MemberId from, MemberId to, Action arrive) {
  Wire& path = wire(from, to);
  const Time departure = std::max(now_, nodes_[from]->busy_until);
  path.last_arrival = std::max(path.last_arrival, departure + random_delay());
  at(path.last_arrival, [&path, arrive = std::move(arrive)]() mutable {
    path.is_cut ? path.held.push_back(std::move(arrive)) : arrive();
  });
}

void Cluster::rearm_touched_nodes() {
  for (const MemberId member : touched_) nodes_[member]->rearm();
  touched_.clear();
}

}  // namespace convoke::simulation
