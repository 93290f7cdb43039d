// The TCP store as every rank but rank 0 uses it.
#include <algorithm>

#include "base/wire.hpp"
#include "rendezvous/stores/dialer.hpp"
#include "rendezvous/stores/store.hpp"
#include "rendezvous/stores/tcp_protocol.hpp"

namespace convoke::tcp_store {
namespace {

using namespace std::chrono_literals;

// After one address leads to a store that refuses this rank, the others get this long to do better.
constexpr Duration kPatienceAfterRefusal = 250ms;

class Client final : public Store {
 public:
  Client(const JoinOptions& options, const Waiter& waiter)
      : address_(effective_address(options)),
        server_(name_chair(options)),
        secret_(options.secret),
        waiter_(waiter),
        channel_(connect()),
        local_address_(channel_.local_address()) {}

  void set(const std::string& key, const std::string& value) override {
    has_written_ = true;
    exchange({.verb = Verb::set, .key = key, .value = value}, kAtOnce);
  }

  std::optional<std::string> get(const std::string& key, Time until) override {
    waiter_.check_stop();
    while (true) {
      std::optional<std::string> value = exchange({.verb = Verb::get, .key = key}, until);
      if (value || Clock::now() >= until) return value;
    }
  }

  void remove(const std::string& key) override {
    exchange({.verb = Verb::remove, .key = key}, kAtOnce);
  }

  bool transient() const override { return true; }
  std::string local_address() const override { return local_address_; }

 private:
  // Until this rank has written, the server may be that of an earlier meeting, about to close.
  std::optional<std::string> exchange(const Request& request, Time until) {
    while (true) {
      try {
        return exchange_once(request, until);
      } catch (const ChannelBroken& broken) {
        if (has_written_ || broken.timed_out) {
          throw Error(broken.timed_out ? CONVOKE_ERROR_TIMEOUT : CONVOKE_ERROR_PEER_LOST,
                      text("{} stopped serving the store {} before all ranks had met: {}", server_,
                           address_.describe(), broken.reason),
                      {0});
        }
      }
      channel_ = connect();
    }
  }

  std::optional<std::string> exchange_once(Request request, Time until) {
    ++requests_;
    const Duration wait = std::clamp<Duration>(until - Clock::now(), 0s, 1h);
    request.wait_ms = std::chrono::ceil<std::chrono::milliseconds>(wait).count();
    const Time limit = after(waiter_.request_deadline(), waiter_.expired() ? wait : 0s);
    channel_.send(encode(request), limit);
    if (request.verb != Verb::get) return std::nullopt;

    const auto size = WireReader(channel_.receive(sizeof(uint32_t), limit)).get<uint32_t>();
    if (size == kAbsent) return std::nullopt;
    if (size > kLargestValue) {
      fail(CONVOKE_ERROR_SYSTEM, "the store {} offers a value of {} bytes, but the limit is {}",
           address_.describe(), size, kLargestValue);
    }
    return channel_.receive(size, limit);
  }

  StoreChannel connect() const {
    StoreDialer dialer(address_, StoreDialer::Ready::greeted, waiter_);
    Time until = waiter_.deadline();
    std::string refusal;
    while (std::optional<StoreChannel> channel = dialer.dial(until)) {
      try {
        refusal = introduce(*channel);
        if (refusal.empty()) return std::move(*channel);
        dialer.reject(refusal);
        until = std::min(until, Clock::now() + kPatienceAfterRefusal);
        channel.reset();
        waiter_.pause(until);
      } catch (const ChannelBroken& broken) {
        dialer.reject(broken.reason);
      }
      if (Clock::now() >= until) break;
    }
    if (!refusal.empty()) {
      fail(CONVOKE_ERROR_MISMATCH, "the store {} turned this rank away: {}", address_.describe(),
           refusal);
    }
    throw Error(
        CONVOKE_ERROR_TIMEOUT,
        text("{} never arrived to serve the store {} within {} ({}): check that it has "
             "started, and that CONVOKE_STORE names its host and a port open to this one",
             server_, address_.describe(), describe(waiter_.elapsed()), dialer.describe_attempts()),
        {0});
  }

  // Returns why this rank cannot use the store, or "".
  std::string introduce(StoreChannel& channel) const {
    const Time limit = std::min(waiter_.request_deadline(), Clock::now() + 30s);
    std::string theirs;
    while (theirs.size() < kGreetingBytes) {
      theirs += channel.receive_some(kGreetingBytes - theirs.size(), limit);
      if (!may_be_greeting(theirs)) throw ChannelBroken{"what listens there is no Convoke store"};
    }
    // The greeting goes out even if it will be refused, so that rank 0 can say why.
    const std::string ours = make_greeting(secret_);
    channel.send(ours + make_proof(Side::client, secret_, theirs, ours), limit);
    if (std::string problem = incompatibility(theirs, secret_); !problem.empty()) return problem;

    const std::string expected = '\1' + make_proof(Side::server, secret_, theirs, ours);
    const bool admitted = equal_in_constant_time(channel.receive(kAdmissionBytes, limit), expected);
    return admitted ? "" : std::string(kWrongSecret);
  }

  const StoreAddress address_;
  const std::string server_;
  const std::string& secret_;
  const Waiter& waiter_;
  StoreChannel channel_;
  std::string local_address_;
  bool has_written_ = false;
};

}  // namespace
}  // namespace convoke::tcp_store

std::unique_ptr<convoke::Store> convoke::dial_tcp_store(const JoinOptions& options,
                                                        const Waiter& waiter) {
  return std::make_unique<tcp_store::Client>(options, waiter);
}
