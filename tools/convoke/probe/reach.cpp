#include "probe/reach.hpp"

#include <set>

#include "display/words.hpp"
#include "handles.hpp"

namespace convoke::tool::probe {
namespace {

// Long enough for TCP to send three SYNs.
constexpr int64_t kTimeoutMilliseconds = 4000;

// A host tests this many hosts on each side of it at once.
constexpr int kDistancesInBatch = 16;

// A vote among all ranks that works when some pairs cannot connect. On a communicator that has
// failed, an agreement runs over the control graph, which routes round a cut. So this aborts a copy
// of the communicator on purpose.
class Vote {
 public:
  explicit Vote(convoke_comm* comm) : failed_comm_(duplicate_comm(comm)) {
    require(convoke_comm_abort(failed_comm_.get()));
  }

  // It is also a barrier.
  bool all_say(bool yes) const {
    int ok = yes ? 1 : 0;
    require(convoke_comm_agree(failed_comm_.get(), &ok, nullptr));
    return ok != 0;
  }

 private:
  Comm failed_comm_;
};

// Each pair gets a communicator of its own, so that a failure affects only that pair.
std::vector<int> ranks_not_reached(convoke_comm* comm, const std::set<int>& peers) {
  std::vector<Comm> pairs;
  std::vector<RequestHandle> barriers;
  for (const int peer : peers) {
    const auto [first, second] = ordered(convoke_comm_rank(comm), peer);
    pairs.push_back(make_subgroup(comm, {first, second}));
    convoke_request* request = nullptr;
    convoke_options options = CONVOKE_OPTIONS_INIT;
    options.request = &request;
    options.timeout_ms = kTimeoutMilliseconds;
    require(convoke_barrier(pairs.back().get(), &options));
    barriers.emplace_back(request, convoke_request_free);
  }
  std::vector<int> missed;
  auto barrier = barriers.begin();
  for (const int peer : peers) {
    const convoke_status status = convoke_request_wait((barrier++)->get(), CONVOKE_NO_TIMEOUT);
    const bool is_cut = status == CONVOKE_ERROR_TIMEOUT || status == CONVOKE_ERROR_PEER_LOST;
    is_cut ? missed.push_back(peer) : require(status);
  }
  return missed;
}

}  // namespace

Comm create_comm_despite_cuts() {
  os::reserve_standard_descriptors();
  Settings settings = load_settings({});
  settings.join.needs_every_link = false;
  auto handle = std::make_unique<convoke_comm>();
  handle->slot->deliver(Communicator::create(settings, {}));
  return {handle.release(), convoke_comm_destroy};
}

Reach test_reach(convoke_comm* comm, const Survey& survey) {
  const int hosts = survey.host_count();
  if (hosts == 1) return {};
  std::vector<int> first_rank_of(hosts);
  for (int rank = std::ssize(survey.ranks) - 1; rank >= 0; --rank)
    first_rank_of[survey.ranks[rank].host] = rank;
  const int own_host = survey.ranks[convoke_comm_rank(comm)].host;
  const bool is_first = first_rank_of[own_host] == convoke_comm_rank(comm);

  const Vote vote(comm);
  Reach reach;
  for (int nearest = 1; nearest <= hosts / 2; nearest += kDistancesInBatch) {
    std::set<int> peers;
    for (int distance = nearest;
         is_first && distance < nearest + kDistancesInBatch && distance <= hosts / 2; ++distance) {
      peers.insert({first_rank_of[(own_host + distance) % hosts],
                    first_rank_of[(own_host + hosts - distance) % hosts]});
    }
    vote.all_say(true);  // so that no rank times out waiting for another to begin
    for (const int peer : ranks_not_reached(comm, peers)) {
      reach.unreachable.push_back(ordered(own_host, survey.ranks[peer].host));
    }
  }
  if (vote.all_say(reach.unreachable.empty())) return reach;

  for (int host = 0; host < hosts && !reach.hub; ++host) {
    const auto is_cut_from = [host](Pair pair) {
      return pair.first == host || pair.second == host;
    };
    if (vote.all_say(std::ranges::none_of(reach.unreachable, is_cut_from)))
      reach.hub = first_rank_of[host];
  }
  if (reach.hub) return reach;
  std::vector<std::string> names;
  for (const auto [a, b] : reach.unreachable)
    names.push_back(survey.host_name(a == own_host ? b : a));
  fail(
      CONVOKE_ERROR_PEER_LOST, "no host reaches all the others, so nothing can be measured{}",
      names.empty() ? "" : text(". {} cannot reach {}", survey.host_name(own_host), joined(names)));
}

}  // namespace convoke::tool::probe
