// The verbs transport, for InfiniBand and RoCE: how a pair comes to have a channel.
#include <atomic>

#include "base/log.hpp"
#include "transports/rdma.hpp"
#include "transports/verbs/channel.hpp"

namespace convoke::verbs {
namespace {

// How long a rail may lag behind the first to answer before the pair starts without it.
constexpr Duration kLongestLag = std::chrono::milliseconds(200);

class Attempt final : public PairAttempt {
 public:
  Attempt(Hub& hub, int peer) : hub_(hub), peer_(peer), address_{hub.largest_message()} {
    for (Rail& rail : hub.rails()) {
      if (!rail.port().is_still_active()) continue;
      rails_.push_back(std::make_unique<QueuePair>(rail));
      address_.endpoints.push_back(rails_.back()->endpoint());
    }
    if (rails_.empty()) {
      fail(CONVOKE_ERROR_SYSTEM, "its port {} has gone down",
           hub.rails().front().port().report.name);
    }
  }

  std::string address() const override { return address_.encode(); }

  void connect(std::string_view peer_address) override {
    const Address theirs = Address::decode(peer_address);
    if (theirs.largest_message != address_.largest_message) {
      fail(CONVOKE_ERROR_SYSTEM, "the peer's largest message has {} bytes, not {}",
           theirs.largest_message, address_.largest_message);
    }
    const bool leads = hub_.rank() < peer_;
    QueuePairs offered = std::exchange(rails_, {});
    for (const auto [leader, follower] : leads
                                             ? match_ports(address_.endpoints, theirs.endpoints)
                                             : match_ports(theirs.endpoints, address_.endpoints)) {
      rails_.push_back(std::move(offered[leads ? leader : follower]));
      rails_.back()->connect(theirs.endpoints[leads ? follower : leader]);
    }
    if (rails_.empty()) {
      fail(CONVOKE_ERROR_SYSTEM,
           "its port is on {} and the peer's on {}; choose ports of one kind with "
           "CONVOKE_RDMA_DEVICES",
           name_of(address_.endpoints[0].port.network), name_of(theirs.endpoints[0].port.network));
    }
    require_a_sound_rail();
  }

  // An acknowledgement crosses the link both ways, and needs nothing of the peer's process.
  bool prove() override {
    const bool first = !std::exchange(probed_, true);
    for (const auto& rail : rails_) {
      if (first) rail->probe({hub_.probe(), rail->rail().outbound_key()});
      rail->poll();
    }
    require_a_sound_rail();
    const auto is_settled = [](auto& rail) { return rail->is_proven() || !rail->fault().empty(); };
    if (std::ranges::none_of(rails_, &QueuePair::is_proven)) return false;
    patience_ends_ = std::min(patience_ends_, from_now(kLongestLag));
    return std::ranges::all_of(rails_, is_settled) || Clock::now() >= patience_ends_;
  }

  std::unique_ptr<Channel> finish(std::shared_ptr<network::LaneSocket> socket) override {
    for (const auto& rail : rails_) {
      log(rail->is_proven() ? CONVOKE_LOG_DEBUG : CONVOKE_LOG_INFO, "rank {} {} rank {} from {}",
          hub_.rank(), rail->is_proven() ? "reaches" : "does not yet reach", peer_,
          rail->rail().port().report.name);
    }
    return make_channel(hub_, peer_, std::move(rails_), std::move(socket));
  }

 private:
  void require_a_sound_rail() const {
    if (std::ranges::any_of(rails_, [](auto& rail) { return rail->fault().empty(); })) return;
    fail(
        CONVOKE_ERROR_SYSTEM,
        "{} cannot reach the peer's port ({}); check the route and the MTU between them, or choose "
        "other ports with CONVOKE_RDMA_DEVICES",
        rails_[0]->rail().port().report.name, rails_[0]->fault());
  }

  Hub& hub_;
  int peer_;
  Address address_;
  QueuePairs rails_;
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
