#include "base/error.hpp"
#include "base/parse.hpp"
#include "network/sockets.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/dialer.hpp"
#include "rendezvous/stores/store.hpp"

namespace convoke {
namespace {

using network::BrokenStream;
using network::Stream;
using Command = std::vector<std::string_view>;
using Reply = std::optional<std::string>;

// Ranks that wait longer than this put their keys back.
constexpr std::string_view kKeyLifetimeInSeconds = "600";

class RedisStore final : public Store {
 public:
  RedisStore(const StoreAddress& address, network::EventLoop& loop, const MeetingClock& clock)
      : address_(address), loop_(loop), clock_(clock) {}

  Async<> open() override {
    stream_ = co_await connect();
    local_address_ = network::own_end(stream_->fd()).address;
  }

  Async<> set(std::string key, std::string value) override {
    const Command command = {"SET", key, value, "EX", kKeyLifetimeInSeconds};
    co_await run(command);
  }

  Async<std::optional<std::string>> get(std::string key, Time /*until*/) override {
    const Command command = {"GET", key};
    co_return co_await run(command);
  }

  Async<> remove(std::string key) override {
    const Command command = {"DEL", key};
    co_await run(command);
  }

  std::optional<network::IpAddress> local_address() const override { return local_address_; }

 private:
  // Every command is safe to repeat, so after a lost connection it connects and tries again. A
  // connection that an exception leaves in the middle of a reply is dropped.
  Async<Reply> run(const Command& command) {
    while (true) {
      std::optional<Stream> stream = std::exchange(stream_, std::nullopt);
      if (!stream) stream = co_await connect();
      try {
        ++requests_;
        Reply reply = co_await exchange(*stream, command);
        stream_ = std::move(stream);
        co_return reply;
      } catch (const BrokenStream& broken) {
        if (clock_.expired()) fail_to_reach(broken.reason);
      }
      co_await loop_.sleep_until(from_now(clock_.retry_delay()));
    }
  }

  Async<Stream> connect() const {
    StoreDialer dialer(loop_, clock_, {network::route_to({address_.host, address_.port})},
                       std::nullopt, "");
    const Time until = clock_.expired() ? clock_.request_deadline() : clock_.deadline();
    while (true) {
      network::Attempt* attempt = co_await dialer.next(until);
      if (attempt == nullptr) fail_to_reach(dialer.describe_attempts());
      try {
        if (attempt->stream) {
          co_await log_in(*attempt->stream);
          co_return std::move(*attempt->stream);
        }
      } catch (const BrokenStream& broken) {
        attempt->remark = broken.reason;
      }
      dialer.retry(*attempt);
    }
  }

  Async<> log_in(Stream& stream) const {
    Command authenticate = {"AUTH", address_.password};
    if (!address_.user.empty()) authenticate.insert(authenticate.begin() + 1, address_.user);
    if (!address_.user.empty() || !address_.password.empty())
      co_await exchange(stream, authenticate);
    const std::string database = std::to_string(address_.database);
    const Command select = {"SELECT", database};
    if (address_.database != 0) co_await exchange(stream, select);
  }

  // In Redis's protocol a reply starts with a line, and only a value ("$length") has more.
  Async<Reply> exchange(Stream& stream, const Command& command) const {
    constexpr size_t kLongestLine = 1000;
    const Time limit = clock_.request_deadline();
    std::string request = text("*{}\r\n", command.size());
    for (const std::string_view word : command) request += text("${}\r\n{}\r\n", word.size(), word);
    co_await stream.write(request, limit);

    std::string line;
    while (!line.ends_with("\r\n") && line.size() < kLongestLine)
      line += co_await stream.read(1, limit);
    const std::string_view rest = parse::trim(std::string_view(line).substr(1));
    if (line[0] == '-') explain(command[0], std::string(rest));
    if (line[0] == '+' || line[0] == ':' || line == "$-1\r\n") co_return std::nullopt;
    const auto size = parse::number(rest, 0, kLargestValue);
    if (line[0] != '$' || !size) {
      throw BrokenStream{BrokenStream::Cause::nonsense, "what listens there is no Redis server"};
    }
    const std::string value = co_await stream.read(*size + 2, limit);
    co_return value.substr(0, *size);
  }

  [[noreturn]] void explain(std::string_view verb, const std::string& error) const {
    if (error.starts_with("LOADING")) {
      throw BrokenStream{BrokenStream::Cause::closed, "Redis is still loading its data"};
    }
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
         address_.describe(), describe(clock_.elapsed()), reason);
  }

  const StoreAddress& address_;
  network::EventLoop& loop_;
  const MeetingClock& clock_;
  std::optional<Stream> stream_;
  std::optional<network::IpAddress> local_address_;
};

}  // namespace

std::unique_ptr<Store> make_redis_store(const JoinOptions& options, network::EventLoop& loop,
                                        const MeetingClock& clock) {
  return std::make_unique<RedisStore>(*options.store, loop, clock);
}

}  // namespace convoke
