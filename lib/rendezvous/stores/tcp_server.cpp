// The TCP store as rank 0 uses it. It needs no thread: clients are served while rank 0 waits in
// `get` or `linger`, which is where it spends the meeting.
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <asio/io_context.hpp>
#include <asio/posix/stream_descriptor.hpp>
#include <asio/steady_timer.hpp>
#include <cerrno>
#include <map>
#include <set>

#include "base/log.hpp"
#include "base/wire.hpp"
#include "rendezvous/stores/endpoint.hpp"
#include "rendezvous/stores/store.hpp"
#include "rendezvous/stores/tcp_listener.hpp"
#include "rendezvous/stores/tcp_protocol.hpp"

namespace convoke::tcp_store {
namespace {

using namespace std::chrono_literals;

using Bytes = std::shared_ptr<const std::string>;

Bytes share(std::string bytes) { return std::make_shared<const std::string>(std::move(bytes)); }

// Lets Asio wait on a descriptor that it neither opened nor closes, so that forks cannot keep it.
class Watched {
 public:
  Watched(asio::io_context& io, os::Descriptor descriptor)
      : descriptor_(std::move(descriptor)), watch_(io, descriptor_.get()) {}
  ~Watched() { watch_.release(); }

  int fd() const { return descriptor_.get(); }

  // The handler is dropped if this is destroyed first.
  void when(asio::posix::descriptor_base::wait_type ready, std::function<void()> handler) {
    watch_.async_wait(ready, [alive = std::weak_ptr(alive_), handler = std::move(handler)](auto) {
      if (!alive.expired()) handler();
    });
  }

 private:
  os::Descriptor descriptor_;
  asio::posix::stream_descriptor watch_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

constexpr auto kReadable = asio::posix::descriptor_base::wait_read;
constexpr auto kWritable = asio::posix::descriptor_base::wait_write;

struct Session {
  Session(asio::io_context& io, uint64_t id, os::Descriptor descriptor)
      : id(id), socket(io, std::move(descriptor)), patience(io) {}

  uint64_t id;  // in the order of arrival
  Watched socket;
  std::string greeting;
  bool admitted = false;
  std::set<std::string> written;  // keys
  std::string inbox;
  std::optional<std::string> awaited_key;
  uint64_t gets = 0;
  asio::steady_timer patience;
  Bytes reply;  // a client has one `get` at a time, so one reply is all that it can be owed
  size_t sent = 0;
};

class Server final : public Store {
 public:
  Server(const JoinOptions& options, const Waiter& waiter)
      : secret_(options.secret),
        most_strangers_(options.size + 64),
        most_keys_(2 * options.size + 64),
        waiter_(waiter),
        listener_(std::in_place, io_, listen_at(effective_address(options), waiter)),
        on_stop_(waiter.stop_token(), [this] { io_.stop(); }) {
    accept_clients();
  }

  void set(const std::string& key, const std::string& value) override {
    ++requests_;
    put(key, value);
  }

  std::optional<std::string> get(const std::string& key, Time until) override {
    ++requests_;
    waiter_.check_stop();
    while (!replies_.contains(key) && serve(until)) waiter_.check_stop();
    const auto found = replies_.find(key);
    if (found == replies_.end()) return std::nullopt;
    return found->second->substr(sizeof(uint32_t));
  }

  void remove(const std::string& key) override {
    ++requests_;
    replies_.erase(key);
  }

  bool transient() const override { return true; }

  void linger(Time until) override {
    listener_.reset();  // the next meeting may want the address
    while (writers_ > 0 && serve(until)) waiter_.check_stop();
  }

  std::string remark() const override { return last_refusal_; }

 private:
  // Handles one event, and says whether there is time for more.
  bool serve(Time until) {
    if (io_.stopped()) {
      io_.restart();
    } else {
      io_.run_one_until(until);
    }
    return Clock::now() < until;
  }

  void accept_clients() {
    constexpr int kMostAtOnce = 64;  // so that a flood of connections cannot starve the rest
    for (int turn = 0; turn < kMostAtOnce; ++turn) {
      const int fd = ::accept4(listener_->fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
      if (fd >= 0) {
        greet(os::Descriptor(fd));
      } else if (errno == EAGAIN) {
        break;
      } else if ((errno == EMFILE || errno == ENFILE) && !drop_oldest_stranger()) {
        fail_with_errno("accept every rank's connection to the store");
      }
    }
    listener_->when(kReadable, [this] { accept_clients(); });
  }

  void greet(os::Descriptor socket) {
    if (sessions_.size() - admitted_ >= most_strangers_) drop_oldest_stranger();
    const uint64_t id = next_id_++;
    Session& session = sessions_.try_emplace(id, io_, id, std::move(socket)).first->second;
    session.greeting = make_greeting(secret_);
    send(session, share(session.greeting));
    session.socket.when(kReadable, [this, &session] { read(session); });
  }

  bool drop_oldest_stranger() {
    const auto oldest =
        std::ranges::find_if(sessions_, [](const auto& entry) { return !entry.second.admitted; });
    if (oldest == sessions_.end()) return false;
    drop(oldest->second);
    return true;
  }

  void drop(Session& session) {
    if (session.admitted) --admitted_;
    if (!session.written.empty()) --writers_;
    if (session.awaited_key) waiting_.erase({*session.awaited_key, session.id});
    sessions_.erase(session.id);
  }

  void read(Session& session) {
    std::array<char, 4096> buffer;
    const size_t most =
        session.admitted ? buffer.size() : kIntroductionBytes - session.inbox.size();
    const ssize_t count = ::recv(session.socket.fd(), buffer.data(), most, 0);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) return drop(session);
    if (count > 0) session.inbox.append(buffer.data(), count);
    try {
      session.admitted ? handle_requests(session) : handle_introduction(session);
    } catch (const Error& error) {
      log(CONVOKE_LOG_DEBUG, "the store dropped a connection: {}", error.message);
      for (const std::string& key : session.written) replies_.erase(key);
      return drop(session);
    }
    session.socket.when(kReadable, [this, &session] { read(session); });
  }

  void handle_introduction(Session& session) {
    if (!may_be_greeting(session.inbox)) refuse("it does not speak the store's protocol");
    if (session.inbox.size() < kIntroductionBytes) return;
    const std::string theirs = session.inbox.substr(0, kGreetingBytes);
    const std::string proof = std::exchange(session.inbox, {}).substr(kGreetingBytes);

    if (const std::string problem = incompatibility(theirs, secret_); !problem.empty()) {
      turn_away(session, problem);
    }
    if (!equal_in_constant_time(proof,
                                make_proof(Side::client, secret_, session.greeting, theirs))) {
      turn_away(session, kWrongSecret);
    }
    session.admitted = true;
    ++admitted_;
    send(session, share('\1' + make_proof(Side::server, secret_, session.greeting, theirs)));
  }

  [[noreturn]] void turn_away(Session& session, std::string_view problem) {
    const bool first = last_refusal_.empty();
    const std::string ip = StoreEndpoint::far_end(session.socket.fd()).ip();
    last_refusal_ =
        text("the store turned away a process on {}: {}", ip.empty() ? "this host" : ip, problem);
    if (first) log(CONVOKE_LOG_WARNING, "{}", last_refusal_);
    send(session, share(std::string(kAdmissionBytes, '\0')));
    refuse("{}", problem);
  }

  void handle_requests(Session& session) {
    std::string_view rest = session.inbox;
    while (const std::optional<Request> request = take_request(rest)) {
      const std::string key(request->key);
      if (request->verb == Verb::get) {
        handle_get(session, key, std::chrono::milliseconds(request->wait_ms));
      } else if (request->verb == Verb::remove) {
        replies_.erase(key);
      } else {
        handle_set(session, key, request->value);
      }
    }
    session.inbox.erase(0, session.inbox.size() - rest.size());
  }

  void handle_set(Session& session, const std::string& key, std::string_view value) {
    constexpr size_t kMostKeysOfOneClient = 16;
    if (session.written.size() >= kMostKeysOfOneClient) refuse("it sets too many keys");
    if (replies_.size() >= most_keys_) refuse("the store is full");
    if (session.written.empty()) ++writers_;
    session.written.insert(key);
    put(key, value);
  }

  void handle_get(Session& session, const std::string& key, Duration wait) {
    if (session.awaited_key || session.reply) refuse("it did not wait for its last reply");
    const auto found = replies_.find(key);
    if (found != replies_.end()) return send(session, found->second);
    if (wait == 0s) return send(session, absent_);

    session.awaited_key = key;
    waiting_[{key, session.id}] = &session;
    session.patience.expires_after(wait);
    session.patience.async_wait([this, key, id = session.id, get = ++session.gets](auto) {
      const auto waiting = waiting_.find({key, id});
      if (waiting != waiting_.end() && waiting->second->gets == get) answer(waiting, absent_);
    });
  }

  void put(const std::string& key, std::string_view value) {
    const Bytes& reply = replies_[key] = share(WireWriter().put_string(value).bytes());
    auto waiting = waiting_.lower_bound({key, 0});
    while (waiting != waiting_.end() && waiting->first.first == key) answer(waiting++, reply);
  }

  using Waiting = std::map<std::pair<std::string, uint64_t>, Session*>;  // by key, then by id

  void answer(Waiting::iterator waiting, const Bytes& reply) {
    Session& session = *waiting->second;
    waiting_.erase(waiting);
    session.awaited_key.reset();
    send(session, reply);
  }

  static void send(Session& session, Bytes reply) {
    session.reply = std::move(reply);
    session.sent = 0;
    flush(session);
  }

  // A broken connection is left for `read` to find.
  static void flush(Session& session) {
    while (session.reply && session.sent < session.reply->size()) {
      const std::string_view rest = std::string_view(*session.reply).substr(session.sent);
      const ssize_t count = ::send(session.socket.fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
        return session.socket.when(kWritable, [&session] { flush(session); });
      }
      if (count < 0) break;
      session.sent += count;
    }
    session.reply.reset();
  }

  const std::string& secret_;
  const size_t most_strangers_;
  const size_t most_keys_;
  const Waiter& waiter_;
  const Bytes absent_ = share(WireWriter().put(kAbsent).bytes());
  std::map<std::string, Bytes> replies_;  // each key's value, ready to send
  Waiting waiting_;
  size_t admitted_ = 0;
  size_t writers_ = 0;
  uint64_t next_id_ = 0;
  std::string last_refusal_;

  asio::io_context io_{1};
  std::optional<Watched> listener_;
  std::map<uint64_t, Session> sessions_;
  std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace
}  // namespace convoke::tcp_store

std::unique_ptr<convoke::Store> convoke::serve_tcp_store(const JoinOptions& options,
                                                         const Waiter& waiter) {
  return std::make_unique<tcp_store::Server>(options, waiter);
}
