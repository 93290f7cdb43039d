// Convoke's own store, as the ranks that do not serve it use it.
#include "network/sockets.hpp"
#include "rendezvous/stores/dialer.hpp"
#include "rendezvous/stores/tcp_protocol.hpp"

namespace convoke::tcp_store {
namespace {

using namespace std::chrono_literals;
using namespace network;
using Result = Attempt::Result;

// After one route leads to a store that refuses this rank, the others get this long to do better.
constexpr Duration kWaitAfterRefusal = 500ms;

class Client final : public OwnStore {
 public:
  using OwnStore::OwnStore;

  Async<> open() override { stream_ = co_await connect(); }

  Time go_idle() override {
    if (may_stay_ || options_.coordinates()) return {};
    stream_.reset();
    return from_now(has_written_ ? reconnect_interval(options_.size) : options_.size * 1ms);
  }

  std::string close() override {
    stream_.reset();
    return "";
  }

  std::optional<IpAddress> local_address() const override { return local_address_; }

 private:
  // Every request is safe to repeat, so after a lost connection it connects and tries again. A
  // connection that is cancelled in the middle of a request is dropped.
  Async<std::optional<std::string>> exchange(Request request) override {
    while (true) {
      std::optional<Stream> stream = std::exchange(stream_, std::nullopt);
      if (!stream) stream = co_await connect();
      try {
        const Time limit = after(clock_.request_deadline(), request.wait);
        co_await stream->write(make_frame(serialize(request)), limit);
        const std::string frame = co_await stream->read_frame(kLargestFrame, limit);
        Reply reply = deserialize<Reply>(frame);
        may_stay_ = reply.may_stay;
        has_written_ |= request.verb == Request::Verb::set;
        stream_ = std::move(stream);
        co_return std::move(reply.value);
      } catch (const BrokenStream& broken) {
        if (broken.cause == BrokenStream::Cause::silence)
          fail_as_lost(CONVOKE_ERROR_TIMEOUT, broken.reason);
        if (clock_.expired()) fail_as_lost(CONVOKE_ERROR_PEER_LOST, broken.reason);
      }
      co_await loop_.sleep_until(from_now(clock_.retry_delay()));
    }
  }

  // Until this rank has written, the server may not have started yet, or may be an earlier
  // meeting's, so it keeps trying. After that, a server that has gone is a failure.
  Async<Stream> connect() {
    const bool is_up = has_written_ || !is_transient();
    StoreDialer dialer(loop_, clock_, has_written_ ? std::vector{route_} : access_.routes(),
                       access_.credentials, has_written_ ? "" : local_name_of(access_.address));
    Time until = clock_.expired() ? clock_.request_deadline() : clock_.deadline();
    std::optional<Greeting> refusal;
    while (true) {
      Attempt* attempt = co_await dialer.next(until);
      if (attempt == nullptr) break;
      if (attempt->result == Result::reached) {
        route_ = attempt->route;
        if (!attempt->is_local()) local_address_ = own_end(attempt->stream->fd()).address;
        co_return std::move(*attempt->stream);
      }
      if (attempt->result == Result::refused && !is_up && is_final(attempt->refusal)) {
        if (!refusal && attempt->refusal.answer == Answer::other_version) {
          co_await state_version(attempt->route);
        }
        refusal = attempt->refusal;
        until = std::min(until, from_now(kWaitAfterRefusal));
      }
      const bool may_be_overloaded = attempt->result == Result::hung_up || attempt->is_silent;
      if (!is_up || may_be_overloaded) dialer.retry(*attempt);
    }

    if (is_up) fail_as_lost(CONVOKE_ERROR_PEER_LOST, dialer.describe_attempts());
    if (refusal) {
      fail(CONVOKE_ERROR_MISMATCH, "the store {} turned this rank away: {}",
           access_.address.describe(), access_.explain(*refusal));
    }
    throw Error(
        CONVOKE_ERROR_TIMEOUT,
        text("{} never arrived to serve the store {} within {}; tried {}: check that it has "
             "started with the same CONVOKE_JOB, and that CONVOKE_STORE names its host and "
             "a port open to this one",
             name_coordinator(options_), access_.address.describe(), describe(clock_.elapsed()),
             dialer.describe_attempts()),
        {0});
  }

  // Whether waiting cannot help. Another job or program, by contrast, may give the port up in time.
  static bool is_final(const Greeting& refusal) {
    return refusal.answer == Answer::other_version || refusal.answer == Answer::other_key ||
           refusal.answer == Answer::other_authentication;
  }

  // The store of release 1.0.0 cannot read TLS. A plain greeting lets it report the version
  // mismatch.
  Async<> state_version(const Route& route) {
    Race race(loop_, {route}, {});
    Attempt* attempt = co_await race.next(from_now(kWaitAfterRefusal));
    std::string greeting = Greeting().encode();
    if (attempt != nullptr && attempt->stream) attempt->stream->write_now(greeting);
  }

  [[noreturn]] void fail_as_lost(convoke_status status, const std::string& reason) const {
    if (!is_transient()) {
      fail(status, "cannot reach {}, which must run until the ranks have met: {}",
           access_.address.describe(), reason);
    }
    throw Error(status,
                text("{} stopped serving the store {} before all ranks had met: {}",
                     name_coordinator(options_), access_.address.describe(), reason),
                {0});
  }

  std::optional<Stream> stream_;
  Route route_;  // that last led to the store
  std::optional<IpAddress> local_address_;
  bool may_stay_ = true;
  bool has_written_ = false;
};

}  // namespace
}  // namespace convoke::tcp_store

std::unique_ptr<convoke::Store> convoke::make_store_client(const JoinOptions& options,
                                                           network::EventLoop& loop,
                                                           const MeetingClock& clock) {
  return std::make_unique<tcp_store::Client>(options, loop, clock);
}
