#include "network/failover/outages.hpp"

#include "base/log.hpp"

namespace convoke::network {
namespace {

using namespace std::chrono_literals;

constexpr Duration kProbeInterval = 2s;

// Flap damping: a path that passes every probe and yet loses payload, as one with a wrong MTU does,
// stays unused for twice as long each time.
constexpr Duration kFirstHoldDown = 1s;
constexpr Duration kLongestHoldDown = 64s;
constexpr Duration kShortestHealthySpell = 10s;

// When an interface fails, its paths to all hosts are noticed one by one. Those within this time of
// the first get no warning of their own.
constexpr Duration kSameChange = 10s;

}  // namespace

bool Outages::is_lost(const RailRoute& route) const {
  const auto path = paths_.find(route.ends());
  return path != paths_.end() && !path->second.routes.empty();
}

void Outages::note_lost(MemberId member, const RailRoute& route, std::string_view sign) {
  const bool was_known = is_lost(route);
  Path& path = paths_[route.ends()];
  path.routes.insert_or_assign(member, route);
  if (was_known) return;

  const bool has_relapsed = Clock::now() - path.changed < kShortestHealthySpell;
  path.hold_down =
      std::clamp(has_relapsed ? 2 * path.hold_down : Duration{}, kFirstHoldDown, kLongestHoldDown);
  path.changed = Clock::now();
  path.prober = loop_.spawn(probe(path));
  log(level_of(Change::loss, route.interface), "rank {} has lost its path {}: {}", self_,
      name(member, route), sign);
  observer_.on_path_lost(route.ends());
}

void Outages::note_working(MemberId member, const RailRoute& route) {
  if (!is_lost(route)) return;
  Path& path = paths_.at(route.ends());
  log(level_of(Change::recovery, route.interface), "rank {} has its path {} back, after {}", self_,
      name(member, route), convoke::describe(Clock::now() - path.changed));
  path.routes.clear();
  path.changed = Clock::now();
  path.prober = {};
  observer_.on_path_back(route.ends());
}

// Resets that follow a path's return are part of that outage, which has had its warnings.
void Outages::note_reset(MemberId member, const RailRoute& route) {
  const auto path = paths_.find(route.ends());
  const bool has_returned =
      path != paths_.end() && Clock::now() - path->second.changed < kSameChange;
  log(has_returned ? CONVOKE_LOG_INFO : level_of(Change::reset, route.interface),
      "rank {} had a connection {} reset, and has made it again", self_, name(member, route));
}

// It probes the path's members in turn, since any of them may have ended.
Async<> Outages::probe(Path& path) {
  Time next = from_now(kFirstHoldDown);
  for (size_t turn = 0;; ++turn) {
    co_await loop_.sleep_until(next);
    next = from_now(kProbeInterval);
    std::erase_if(path.routes,
                  [this](const auto& entry) { return !observer_.is_connected_to(entry.first); });
    if (path.routes.empty()) co_return;
    const auto entry = *std::next(path.routes.begin(), static_cast<int>(turn % path.routes.size()));
    const bool has_answered = co_await answers(entry.second);
    if (!has_answered || !book_.keeps_to_its_network(entry.second)) {
      path.hold_down = {};
    } else if (Clock::now() - path.changed >= path.hold_down) {
      co_return note_working(entry.first, entry.second);
    }
  }
}

Async<bool> Outages::answers(const RailRoute& route) {
  const Race::Rules rules = {.prepare = [&route](const Endpoint&, int socket) {
    return std::string(tie_to_route(socket, route) ? "" : "its interface has gone");
  }};
  const std::vector<Route> routes = {route.target};
  Race race(loop_, routes, rules);
  const Attempt* attempt = co_await race.next(from_now(kProbeInterval));
  co_return attempt != nullptr && attempt->result == Attempt::Result::reached;
}

std::string Outages::name(MemberId member, const RailRoute& route) const {
  return text("from {} to {} ({})", route.interface, book_.peer(member).member.host_name,
              route.target.address.to_string());
}

convoke_log_level Outages::level_of(Change change, const std::string& interface) {
  const auto [last, is_first] = last_warnings_.try_emplace(interface);
  const auto& [last_change, time] = last->second;
  if (!is_first && last_change == change && Clock::now() - time < kSameChange) {
    return CONVOKE_LOG_INFO;
  }
  last->second = {change, Clock::now()};
  return CONVOKE_LOG_WARNING;
}

}  // namespace convoke::network
