#include "base/error.hpp"
#include "base/parse.hpp"
#include "rendezvous/stores/dialer.hpp"
#include "rendezvous/stores/hiredis.hpp"
#include "rendezvous/stores/store.hpp"

namespace convoke {
namespace {

using hiredis::Reply;
using Command = std::vector<std::string_view>;

// Ranks that wait longer than this put their keys back.
constexpr std::string_view kKeyLifetimeInSeconds = "600";

class RedisStore final : public PolledStore {
 public:
  RedisStore(const StoreAddress& address, const Waiter& waiter)
      : PolledStore(waiter), address_(address) {
    hiredis::require();
    channel_ = connect();
    local_address_ = channel_->local_address();
  }

  void set(const std::string& key, const std::string& value) override {
    run({"SET", key, value, "EX", kKeyLifetimeInSeconds});
  }

  void remove(const std::string& key) override { run({"DEL", key}); }

  std::string local_address() const override { return local_address_; }

 private:
  std::optional<std::string> try_get(const std::string& key, Time /*until*/) override {
    Reply reply = run({"GET", key});
    if (reply.kind == Reply::Kind::absent) return std::nullopt;
    return std::move(reply.bytes);
  }

  // Every command may be repeated, so a lost connection is simply made again. One that an exception
  // leaves in the middle of a reply is not kept.
  Reply run(const Command& command) {
    while (true) {
      StoreChannel channel = channel_ ? std::move(*channel_) : connect();
      channel_.reset();
      try {
        ++requests_;
        Reply reply = exchange(channel, command);
        channel_ = std::move(channel);
        return reply;
      } catch (const ChannelBroken& broken) {
        if (waiter_.expired()) fail_to_reach(broken.reason);
      }
      waiter_.pause(waiter_.deadline());
    }
  }

  StoreChannel connect() const {
    StoreDialer dialer(address_, StoreDialer::Ready::connected, waiter_);
    const Time until = waiter_.expired() ? waiter_.request_deadline() : waiter_.deadline();
    while (std::optional<StoreChannel> channel = dialer.dial(until)) {
      try {
        log_in(*channel);
        return std::move(*channel);
      } catch (const ChannelBroken& broken) {
        dialer.reject(broken.reason);
      }
      if (Clock::now() >= until) break;
    }
    fail_to_reach(dialer.describe_attempts());
  }

  void log_in(StoreChannel& channel) const {
    if (!address_.user.empty()) {
      exchange(channel, {"AUTH", address_.user, address_.password});
    } else if (!address_.password.empty()) {
      exchange(channel, {"AUTH", address_.password});
    }
    if (address_.database != 0) exchange(channel, {"SELECT", std::to_string(address_.database)});
  }

  Reply exchange(StoreChannel& channel, const Command& command) const {
    constexpr size_t kPiece = 16 << 10;
    const Time limit = waiter_.request_deadline();
    channel.send(hiredis::format_command(command), limit);
    hiredis::ReplyParser parser;
    std::optional<Reply> reply;
    while (!reply) reply = parser.feed(channel.receive_some(kPiece, limit));
    if (reply->kind == Reply::Kind::error) explain(command[0], reply->bytes);
    return std::move(*reply);
  }

  [[noreturn]] void explain(std::string_view verb, const std::string& error) const {
    if (error.starts_with("LOADING")) throw ChannelBroken{"Redis is still loading its data"};
    const std::string store = address_.describe();
    // Redis may quote a command's arguments in its answer, so that answer is not passed on.
    if (verb == "AUTH") {
      fail(CONVOKE_ERROR_SYSTEM, "the store {} refused the user or password in its URL", store);
    }
    if (error.starts_with("NOAUTH") || error.find("unauthenticated") != std::string::npos) {
      fail(CONVOKE_ERROR_SYSTEM, "the store {} needs a password, as in redis://:password@host",
           store);
    }
    fail(CONVOKE_ERROR_SYSTEM, "the store {} refused {}: {}", store, verb, parse::printable(error));
  }

  [[noreturn]] void fail_to_reach(const std::string& reason) const {
    fail(CONVOKE_ERROR_TIMEOUT,
         "cannot reach the store {} within {} ({}): check CONVOKE_STORE, and that Redis is running",
         address_.describe(), describe(waiter_.elapsed()), reason);
  }

  const StoreAddress& address_;
  std::optional<StoreChannel> channel_;
  std::string local_address_;
};

}  // namespace

std::unique_ptr<Store> open_redis_store(const StoreAddress& address, const Waiter& waiter) {
  return std::make_unique<RedisStore>(address, waiter);
}

}  // namespace convoke
