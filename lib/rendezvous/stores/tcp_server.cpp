#include "rendezvous/stores/tcp_server.hpp"

#include "base/log.hpp"
#include "network/address_table.hpp"
#include "os/thread.hpp"

namespace convoke::tcp_store {
namespace {

using namespace std::chrono_literals;
using namespace network;
using Verb = Request::Verb;

constexpr size_t kMostConnections = 128;
constexpr size_t kMostThatStay = 32;
constexpr Duration kLongestIdleTime = 10s;

// A handshake takes about 0.25 ms, so each thread spends two seconds on its share.
constexpr int kRanksPerThread = 8192;

constexpr size_t kMostBytes = 2 * kLargestTable;

size_t cost_of(const std::string& value) { return 2 * kLongestKey + value.size(); }

}  // namespace

class Server::Worker final : private Acceptor::Service {
 public:
  Worker(Server& server, const Credentials& credentials, size_t workers)
      : server_(server),
        most_that_stay_(kMostThatStay / workers),
        acceptor_(loop_, server.listeners_, credentials, kMostConnections / workers, *this),
        thread_(os::start_thread("convoke-store", [this] {
          never_block_this_thread_on_the_log();
          while (!is_stopped_) loop_.run_one(kNever);
        })) {}

  ~Worker() override {
    loop_.post([this] { is_stopped_ = true; });
    thread_.join();
  }

 private:
  Async<> serve(Stream& stream, Acceptor::Source /*source*/) override {
    // Each client that keeps its connection holds a copy of `places_`, whose use count counts them.
    std::shared_ptr<int> place;
    if (std::cmp_less_equal(places_.use_count(), most_that_stay_) &&
        os::is_spare_descriptor(stream.fd())) {
      place = places_;
    }
    while (true) {
      const Time limit = place ? kNever : from_now(kLongestIdleTime);
      const std::string frame = co_await stream.read_frame(kLargestFrame, limit);
      Request request = Request::decode(frame);
      if (!place) request.wait = {};
      Reply reply = {place != nullptr};
      reply.value = co_await server_.answer(std::move(request), loop_);
      co_await stream.write(make_frame(serialize(reply)), limit);
    }
  }

  void on_refused(const Greeting& refusal, Acceptor::Source source) override {
    if (refusal.answer == Answer::try_again || refusal.answer == Answer::other_program) return;
    const std::lock_guard lock(server_.mutex_);
    server_.trouble_.last_refusal = refusal;
    server_.trouble_.refused_source = source;
  }

  void on_out_of_descriptors(std::string message) override {
    const std::lock_guard lock(server_.mutex_);
    server_.trouble_.shortage = std::move(message);
  }

  Server& server_;
  const size_t most_that_stay_;
  const std::shared_ptr<int> places_ = std::make_shared<int>();
  EventLoop loop_;
  Acceptor acceptor_;
  bool is_stopped_ = false;
  std::thread thread_;
};

Server::Server(std::vector<os::Descriptor> listeners) : listeners_(std::move(listeners)) {}

Server::~Server() = default;

void Server::start(const Credentials& credentials, int ranks) {
  const size_t count = 1 + (ranks - 1) / kRanksPerThread;
  while (workers_.size() < count) {
    workers_.push_back(std::make_unique<Worker>(*this, credentials, count));
  }
}

Async<std::optional<std::string>> Server::answer(Request request, EventLoop& loop) {
  if (request.verb == Verb::set) set(request.key, std::move(request.value));
  if (request.verb == Verb::remove) remove(request.key);
  if (request.verb != Verb::get) co_return std::nullopt;

  const Time until = from_now(std::clamp(request.wait, {}, kLongestWait));
  const auto event = std::make_shared<Event>(loop);
  while (true) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = values_.find(request.key); found != values_.end())
        co_return found->second;
      if (Clock::now() >= until) co_return std::nullopt;
      std::erase_if(waiters_, [](const Waiter& waiter) { return waiter.event.expired(); });
      waiters_.push_back({request.key, loop, event});
    }
    co_await event->wait_until(until);
  }
}

Server::Trouble Server::trouble() const {
  const std::lock_guard lock(mutex_);
  return trouble_;
}

void Server::set(const std::string& key, std::string value) {
  const std::lock_guard lock(mutex_);
  if (bytes_ + cost_of(value) > kMostBytes) refuse("the store is full");
  const auto [entry, is_new] = values_.try_emplace(key);
  bytes_ += cost_of(value) - (is_new ? 0 : cost_of(entry->second));
  entry->second = std::move(value);
  for (Waiter& waiter : waiters_) {
    if (waiter.key != key) continue;
    waiter.loop.post([weak = waiter.event] {
      if (const auto event = weak.lock()) event->notify();
    });
  }
}

void Server::remove(const std::string& key) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = values_.extract(key)) bytes_ -= cost_of(entry.mapped());
}

}  // namespace convoke::tcp_store
