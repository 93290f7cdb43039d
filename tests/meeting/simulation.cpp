#include "simulation.hpp"

#include "rendezvous/roles.hpp"
#include "rendezvous/stores/address.hpp"

// clang-format off: these need what the headers above include.
#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/io_context.hpp>
#include <asio/use_awaitable.hpp>
// clang-format on

#include <map>
#include <random>
#include <unordered_map>

namespace convoke::test {
namespace {

using namespace rendezvous;

class Node;

struct World {
  void at(Time time, std::function<void()> event) {
    events.emplace(std::max(time, now), std::move(event));
  }

  Duration random_up_to(Duration most) { return Duration(random() % (most.count() + 1)); }
  Duration latency() { return delays.latency / 2 + random_up_to(delays.latency); }

  // When a job that reaches the store now will be done.
  Time work_at_store(Duration work) { return store_free = std::max(store_free, now) + work; }

  const Scenario& scenario;
  const Delays& delays = scenario.delays;
  std::mt19937_64 random{scenario.seed};
  Time now = Time() + 1h;
  std::multimap<Time, std::function<void()>> events;
  std::vector<std::unique_ptr<Node>> nodes;

  std::unordered_map<std::string, std::string> values;
  Time store_free;
  int staying = 0;  // at the own store
  bool is_store_up = !scenario.own_store;
  size_t table_bytes = 0;
};

// One rank's store and links.
class Node final : public Store, public TreeLinks {
 public:
  Node(World& world, int rank) : world_(world), delays_(world.delays), rank_(rank) {}

  Async<> live(std::shared_ptr<const StoreAddress> address) {
    const Scenario& scenario = world_.scenario;
    const Time start = world_.now;
    co_await sleep_until(start + world_.random_up_to(delays_.launch));

    JoinOptions options = {.rank = rank_, .size = scenario.size, .store = std::move(address)};
    options.launch.first_on_store_host = coordinates();
    const std::function<Time()> now = [this] { return world_.now; };
    MeetingClock& clock =
        clock_.emplace(now, world_.now + scenario.timeout, coordinates() ? 1 : scenario.size);
    std::string awaited;
    const MeetingContext self = {options, clock, *this, *this, entry(), "channel", awaited};
    const auto role = coordinates() ? make_coordinator(self) : make_participant(self);
    world_.is_store_up |= coordinates();
    try {
      outcome.job = (co_await role->run())->id;
    } catch (const Error& error) {
      outcome.error = error;
    }
    try {
      clock.expire();
      if (outcome.error && !is_dead_) co_await role->leave(*outcome.error);
    } catch (const Error&) {
      has_written_ = false;  // the store has gone
    }
    close();
    is_listening_ = false;
    outcome.finished = world_.now - start;
    outcome.requests = requests_;
  }

  RankOutcome outcome;

 private:
  bool coordinates() const { return rank_ == world_.scenario.coordinator; }
  int host() const { return rank_ / world_.scenario.ranks_per_host; }

  // Of the sizes that real ones have.
  network::AddressEntry entry() const { return {text("{:200}", host()), text("{:100}", rank_)}; }

  // A sleep that `is_light` ends when a message arrives.
  Async<> sleep_until(Time until, bool is_light = false) {
    const auto start = [this, until, is_light](auto handler) {
      const auto kept = std::make_shared<std::optional<decltype(handler)>>(std::move(handler));
      const auto wake = [kept] {
        if (auto resume = std::exchange(*kept, std::nullopt)) (*resume)();
      };
      wake_ = is_light ? wake : std::function<void()>();
      world_.at(until, wake);
    };
    co_await asio::async_initiate<const asio::use_awaitable_t<>&, void()>(start,
                                                                          asio::use_awaitable);
  }

  Async<> connect() {
    const Duration cost = delays_.handshake / delays_.own_store_cores;
    while (true) {
      co_await sleep_until(world_.now + 3 * world_.latency() + delays_.handshake);
      if (!world_.is_store_up && has_written_) fail(CONVOKE_ERROR_PEER_LOST, "the store has gone");
      if (world_.now > clock_->request_deadline() || (clock_->expired() && !world_.is_store_up)) {
        fail(CONVOKE_ERROR_TIMEOUT, "the store never came");
      }
      if (world_.is_store_up && world_.store_free - world_.now < cost * delays_.backlog) break;
      co_await sleep_until(world_.now + (world_.is_store_up ? 1s : clock_->retry_delay()));
    }
    co_await sleep_until(world_.work_at_store(cost) + world_.latency());
    is_connected_ = true;
    may_stay_ = world_.staying++ < 32;
    if (!may_stay_) --world_.staying;
  }

  // Connections that are open share the store's time with those that are opening.
  Async<> request(size_t bytes) {
    ++requests_;
    const bool is_own = world_.scenario.own_store;
    if (is_own && coordinates()) co_return;
    outcome.bytes_sent += bytes;
    if (is_own && !is_connected_) co_await connect();
    if (!world_.is_store_up) fail(CONVOKE_ERROR_PEER_LOST, "the store has gone");
    const Duration work = is_own ? delays_.own_store_request / delays_.own_store_cores
                                 : delays_.outside_store_request;
    const Time done = world_.work_at_store(work);
    co_await sleep_until((is_own ? std::min(done, world_.now + 128 * work) : done) +
                         2 * world_.latency());
  }

  Async<> set(std::string key, std::string value) override {
    co_await request(key.size() + value.size());
    world_.values[key] = std::move(value);
    has_written_ = true;
    is_dead_ = world_.scenario.dying.contains(rank_);
    if (is_dead_) fail(CONVOKE_ERROR_ABORTED, "it has died");
  }

  Async<std::optional<std::string>> get(std::string key, Time /*until*/) override {
    co_await request(key.size());
    const auto found = world_.values.find(key);
    if (found == world_.values.end()) co_return std::nullopt;
    // An outside store may well run in rank 0's process.
    world_.nodes[world_.scenario.coordinator]->outcome.bytes_sent += found->second.size();
    co_return found->second;
  }

  Async<> remove(std::string key) override {
    co_await request(key.size());
    world_.values.erase(key);
  }

  Time go_idle() override {
    if (may_stay_) return {};
    is_connected_ = false;
    return world_.now + reconnect_interval(world_.scenario.size);
  }

  std::string close() override {
    if (coordinates() && world_.scenario.own_store) world_.is_store_up = false;
    return "";
  }

  bool is_transient() const override { return world_.scenario.own_store; }

  void dial(int rank, const network::AddressEntry& /*entry*/) override {
    Node& peer = *world_.nodes[rank];
    dialled_.insert(rank);
    if (!peer.is_listening_ || world_.scenario.unreachable.contains(rank)) return;
    const Duration cost =
        peer.host() == host() ? 100us : 6 * world_.latency() + 2 * delays_.handshake;
    world_.at(world_.now + cost, [this, &peer] {
      on_linked(peer.rank_);
      peer.on_linked(rank_);
    });
  }

  void on_linked(int rank) {
    linked_.insert(rank);
    for (const Message& message : std::exchange(unsent_[rank], {})) send(rank, message);
  }

  void send(int rank, const Message& message) override {
    if (!linked_.contains(rank)) return unsent_[rank].push_back(message);
    size_t bytes = 100;
    Duration coding = {};
    if (std::holds_alternative<JobPtr>(message)) {
      if (world_.table_bytes == 0) world_.table_bytes = encode_message(message).size();
      bytes = world_.table_bytes;
      coding = world_.scenario.size * delays_.table_entry;
    }
    outcome.bytes_sent += bytes;
    const auto sending =
        Duration(static_cast<int64_t>(1e9 * static_cast<double>(bytes) / delays_.bytes_per_second));
    sent_by_ = std::max(sent_by_, world_.now) + coding + sending;
    Node& peer = *world_.nodes[rank];
    peer.arrived_by_ = std::max(peer.arrived_by_, sent_by_ + world_.latency() + coding);
    world_.at(peer.arrived_by_, [this, &peer, message] {
      peer.received_.emplace_back(rank_, message);
      if (const auto wake = std::exchange(peer.wake_, nullptr)) wake();
    });
  }

  std::optional<std::pair<int, Message>> receive() override {
    if (received_.empty()) return std::nullopt;
    std::pair<int, Message> first = std::move(received_.front());
    received_.erase(received_.begin());
    return first;
  }

  // Even a wait that ends at once takes a moment.
  Async<> wait(Time until) override {
    const bool has_news = std::exchange(seen_, received_.size()) < received_.size();
    return sleep_until(has_news ? Time() : std::max(until, world_.now + 10us), true);
  }

  std::optional<Error> find_unreached(const std::vector<int>& ranks) const override {
    for (const int rank : ranks) {
      if (dialled_.contains(rank) && !linked_.contains(rank)) {
        return Error(CONVOKE_ERROR_TIMEOUT, text("rank {} cannot be reached", rank), {rank});
      }
    }
    return std::nullopt;
  }

  void stop_accepting() override { is_listening_ = false; }

  World& world_;
  const Delays& delays_;
  const int rank_;
  std::optional<MeetingClock> clock_;
  std::function<void()> wake_;

  bool is_connected_ = false;
  bool may_stay_ = true;
  bool has_written_ = false;
  bool is_dead_ = false;

  bool is_listening_ = true;
  std::set<int> dialled_;
  std::set<int> linked_;
  std::map<int, std::vector<Message>> unsent_;
  std::vector<std::pair<int, Message>> received_;
  size_t seen_ = 0;
  Time sent_by_;
  Time arrived_by_;
};

}  // namespace

Outcome simulate(const Scenario& scenario) {
  asio::io_context context(1);
  World world = {scenario};
  const auto address = parse_store_url("tcp://store:1");
  for (int rank = 0; rank < scenario.size; ++rank) {
    Node& node = *world.nodes.emplace_back(std::make_unique<Node>(world, rank));
    if (!scenario.absent.contains(rank))
      asio::co_spawn(context, node.live(address), asio::detached);
  }
  context.poll();
  while (!world.events.empty()) {
    const auto event = world.events.extract(world.events.begin());
    world.now = event.key();
    event.mapped()();
  }
  context.poll();

  Outcome outcome = {.table_bytes = world.table_bytes, .keys_left = world.values.size()};
  for (const auto& node : world.nodes) outcome.ranks.push_back(node->outcome);
  return outcome;
}

}  // namespace convoke::test
