// What Convoke's own store and its clients have in common. After the handshake, each request and
// each reply is one frame.
#pragma once

#include "network/race.hpp"
#include "rendezvous/secret.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/store.hpp"

namespace convoke::tcp_store {

inline constexpr size_t kLargestFrame = kLongestKey + kLargestValue + 64;

// A `get` waits at most this long, since the server notices that a client has gone only afterwards.
inline constexpr Duration kLongestWait = std::chrono::seconds(1);

// Where the store is, and the credentials for it.
struct Access {
  explicit Access(const JoinOptions& options);

  // The options' address, but on loopback if all ranks are on one host.
  StoreAddress address;
  Secret secret;
  network::Credentials credentials;

  // A clause about the other end, with the cure.
  std::string explain(const network::Greeting& refusal) const;

  std::vector<network::Route> routes() const;
};

// A store that is served over TCP also has a Unix socket, where its own user needs no TLS.
std::string local_name_of(const StoreAddress& address);

struct Request {
  enum class Verb : uint8_t { set, get, remove };

  // Throws if it breaks a limit.
  static Request decode(std::string_view frame);
  void fields(auto& io) { io(verb, key, value, wait); }

  Verb verb = Verb::get;
  std::string key;
  std::string value;   // set
  Duration wait = {};  // get
};

struct Reply {
  void fields(auto& io) { io(may_stay, value); }

  // Whether the client may keep its connection. The server keeps only a few open. The other clients
  // cannot wait for a key, and hang up whenever they pause.
  bool may_stay = false;
  std::optional<std::string> value;
};

// What the serving rank's Store and the clients' have in common.
class OwnStore : public Store {
 public:
  OwnStore(const JoinOptions& options, network::EventLoop& loop, const MeetingClock& clock)
      : options_(options), loop_(loop), clock_(clock), access_(options) {}

  Async<> set(std::string key, std::string value) final {
    co_await ask(Request::Verb::set, key, value, kAtOnce);
  }
  Async<> remove(std::string key) final { co_await ask(Request::Verb::remove, key, "", kAtOnce); }
  Async<std::optional<std::string>> get(std::string key, Time until) final {
    return ask(Request::Verb::get, key, "", until);
  }

  bool is_transient() const final { return access_.address.is_served_by_a_rank(); }

 protected:
  virtual Async<std::optional<std::string>> exchange(Request request) = 0;

  const JoinOptions& options_;
  network::EventLoop& loop_;
  const MeetingClock& clock_;
  const Access access_;

 private:
  Async<std::optional<std::string>> ask(Request::Verb verb, const std::string& key,
                                        const std::string& value, Time until) {
    ++requests_;
    const Duration wait = std::clamp<Duration>(until - Clock::now(), {}, kLongestWait);
    return exchange({verb, access_.address.ticket.prefix + key, value, wait});
  }
};

}  // namespace convoke::tcp_store
