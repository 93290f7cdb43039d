// The verbs transport, for InfiniBand and RoCE: how two ranks set up a channel.
#include <atomic>

#include "base/log.hpp"
#include "transports/rdma.hpp"
#include "transports/verbs/channel.hpp"

namespace convoke::verbs {
namespace {

// How long a path may lag behind the first to answer before the pair starts without it.
constexpr Duration kLongestLag = std::chrono::milliseconds(200);

// Each try to resolve the peer's address takes the kernel a second.
constexpr int kMostTries = 10;
constexpr int kMostTriesBesideAnotherPath = 3;

// Ethernet switches choose a route by a hash that differs between queue pairs. InfiniBand's go by
// the destination alone.
size_t paths_to_offer(const Port& port, size_t rails) {
  const Network network = port.address.network;
  const bool is_hashed = network == Network::roce_v2_ipv4 || network == Network::roce_v2_ipv6;
  return is_hashed && rails < kMostPaths ? kMostPathsOnRail : 1;
}

[[noreturn]] void fail_to_match(const PortAddress& ours, const PortAddress& theirs) {
  if (ours.network == theirs.network) {
    fail(CONVOKE_ERROR_SYSTEM,
         "its port is in partition {:#06x} and the peer's in {:#06x}; give both the same "
         "CONVOKE_RDMA_PARTITION",
         ours.partition, theirs.partition);
  }
  fail(CONVOKE_ERROR_SYSTEM,
       "its port is on {} and the peer's on {}; choose ports of one kind with CONVOKE_RDMA_DEVICES",
       name_of(ours.network), name_of(theirs.network));
}

class Attempt final : public PairAttempt {
 public:
  Attempt(Hub& hub, int peer) : hub_(hub), peer_(peer), address_{hub.largest_message()} {
    std::string first_obstacle;
    for (Rail& rail : hub.rails()) {
      const std::string obstacle = rail.obstacle(hub.options());
      if (obstacle.empty()) offer(rail);
      if (first_obstacle.empty()) first_obstacle = obstacle;
    }
    if (offered_.empty()) throw Error(CONVOKE_ERROR_SYSTEM, first_obstacle);
  }

  std::string address() const override { return address_.encode(); }

  bool connect(std::string_view peer_address) override {
    if (tries_++ == 0) choose_paths(Address::decode(peer_address));
    const bool has_path = std::ranges::any_of(paths_, &QueuePair::is_connected);
    const bool is_last_try = tries_ >= (has_path ? kMostTriesBesideAnotherPath : kMostTries);
    const auto is_pending = [](auto& path) {
      return !path->is_connected() && path->fault().empty();
    };
    for (size_t i = 0; i < paths_.size(); ++i) {
      if (is_pending(paths_[i]))
        paths_[i]->connect(far_ends_[i].port, far_ends_[i].queue_pair, is_last_try);
    }
    require_a_sound_path();
    return std::ranges::none_of(paths_, is_pending);
  }

  // Probes each path. The probe's acknowledgement shows that the link works in both directions, and
  // the peer's device sends it without the help of the peer's process.
  bool prove() override {
    const bool first = !std::exchange(probed_, true);
    for (const auto& path : paths_) {
      if (first) path->probe({hub_.probe(), path->rail().outbound_key()});
      path->poll();
    }
    require_a_sound_path();
    const auto is_settled = [](auto& path) { return path->is_proven() || !path->fault().empty(); };
    if (std::ranges::none_of(paths_, &QueuePair::is_proven)) return false;
    patience_ends_ = std::min(patience_ends_, from_now(kLongestLag));
    return std::ranges::all_of(paths_, is_settled) || Clock::now() >= patience_ends_;
  }

  std::unique_ptr<Channel> finish(std::shared_ptr<network::LaneSocket> socket) override {
    for (const auto& path : paths_) {
      log(path->is_proven() ? CONVOKE_LOG_DEBUG : CONVOKE_LOG_INFO, "rank {} {} rank {} from {}",
          hub_.rank(), path->is_proven() ? "reaches" : "does not yet reach", peer_,
          path->rail().port().report.name);
    }
    return make_channel(hub_, peer_, std::move(paths_), std::move(socket));
  }

 private:
  struct FarEnd {
    PortAddress port;
    QueuePairId queue_pair;
  };

  void offer(Rail& rail) {
    QueuePairs& queue_pairs = offered_.emplace_back();
    Endpoint& endpoint = address_.endpoints.emplace_back(Endpoint{rail.port().address, {}});
    while (queue_pairs.size() < paths_to_offer(rail.port(), hub_.rails().size())) {
      queue_pairs.push_back(std::make_unique<QueuePair>(rail));
      endpoint.queue_pairs.push_back(queue_pairs.back()->id());
    }
  }

  void choose_paths(const Address& theirs) {
    if (theirs.largest_message != address_.largest_message) {
      fail(CONVOKE_ERROR_SYSTEM, "the peer's largest message has {} bytes, not {}",
           theirs.largest_message, address_.largest_message);
    }
    const bool leads = hub_.rank() < peer_;
    for (const Match match : leads ? match_ports(address_.endpoints, theirs.endpoints)
                                   : match_ports(theirs.endpoints, address_.endpoints)) {
      const Endpoint& far = theirs.endpoints[leads ? match.follower : match.leader];
      paths_.push_back(
          std::move(offered_[leads ? match.leader : match.follower][match.queue_pair]));
      far_ends_.push_back({far.port, far.queue_pairs[match.queue_pair]});
    }
    offered_.clear();
    if (paths_.empty()) fail_to_match(address_.endpoints[0].port, theirs.endpoints[0].port);
  }

  void require_a_sound_path() const {
    if (std::ranges::any_of(paths_, [](auto& path) { return path->fault().empty(); })) return;
    fail(
        CONVOKE_ERROR_SYSTEM,
        "{} cannot reach the peer's port ({}); check the route and the MTU between them, or choose "
        "other ports with CONVOKE_RDMA_DEVICES",
        paths_[0]->rail().port().report.name, paths_[0]->fault());
  }

  Hub& hub_;
  int peer_;
  Address address_;
  std::vector<QueuePairs> offered_;  // one entry for each of `address_.endpoints`
  QueuePairs paths_;
  std::vector<FarEnd> far_ends_;  // of each path
  int tries_ = 0;
  bool probed_ = false;
  Time patience_ends_ = kNever;
};

class VerbsTransport final : public RdmaTransport {
 public:
  explicit VerbsTransport(const LaneShape& shape) : hub_(shape) {}

  std::unique_ptr<PairAttempt> attempt(int peer, const Connection& /*connection*/) override {
    return std::make_unique<Attempt>(hub_, peer);
  }

 private:
  Hub hub_;
};

std::string obstacle(const RdmaOptions& options, bool /*named*/) {
  const std::vector<Port> ports = find_ports(options);
  std::string problems = list_problems(ports);
  if (std::ranges::none_of(ports, &Port::usable)) return problems;
  static std::atomic_flag warned;
  if (!problems.empty() && !options.devices.empty() && !warned.test_and_set()) {
    log(CONVOKE_LOG_WARNING, "verbs has fewer ports than were asked for: {}", problems);
  }
  return "";
}

std::unique_ptr<RdmaTransport> make(const LaneShape& shape) {
  return std::make_unique<VerbsTransport>(shape);
}

std::vector<DeviceReport> report(const RdmaOptions& options) {
  std::vector<DeviceReport> reports;
  for (Port& port : find_ports(options)) reports.push_back(std::move(port.report));
  return reports;
}

}  // namespace
}  // namespace convoke::verbs

const convoke::RdmaKind convoke::kVerbs = {verbs::obstacle, verbs::make, verbs::report};
