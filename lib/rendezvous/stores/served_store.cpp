// Convoke's own store, as the coordinator uses it: it serves the store for one meeting.
#include "network/listeners.hpp"
#include "network/race.hpp"
#include "os/local_socket.hpp"
#include "rendezvous/stores/tcp_server.hpp"

namespace convoke::tcp_store {
namespace {

using namespace std::chrono_literals;
using namespace network;

// An exiting process, or an outgoing connection, may hold the port for a moment.
constexpr Duration kWaitForBusyPort = 1s;

class ServedStore final : public OwnStore {
 public:
  using OwnStore::OwnStore;

  // If another job's store holds the port, this one waits, since that store ends with its meeting.
  Async<> open() override {
    Time next_look = from_now(kWaitForBusyPort);
    while (!try_to_serve()) {
      if (Clock::now() >= std::min(next_look, clock_.deadline())) {
        const Answer holder = co_await identify_holder();
        if (try_to_serve()) break;
        if (holder != Answer::other_job || clock_.expired()) fail_as_busy(holder);
        next_look = from_now(kWaitForBusyPort);
      }
      co_await loop_.sleep_until(from_now(clock_.retry_delay()));
    }
  }

  std::string close() override {
    std::string last = remark();
    server_.reset();
    return last;
  }

  std::string remark() const override {
    const Server::Trouble trouble = server_ ? server_->trouble() : Server::Trouble();
    if (!trouble.last_refusal) return "";
    return text("the store turned away a process on {}: {}",
                trouble.refused_source ? trouble.refused_source->to_string() : "this host",
                access_.explain(*trouble.last_refusal));
  }

 private:
  Async<std::optional<std::string>> exchange(Request request) override {
    if (!server_) co_return std::nullopt;
    // Serving starts at the coordinator's first wait. By then it has posted the announcement, so
    // every client finds that at once.
    if (request.wait > 0s) {
      server_->start(access_.credentials, options_.size);
      const std::string shortage = server_->trouble().shortage;
      if (!shortage.empty())
        fail(CONVOKE_ERROR_SYSTEM, "the store {} {}", access_.address.describe(), shortage);
    }
    co_return co_await server_->answer(std::move(request), loop_);
  }

  // Unless its address implies one host, it listens on all of this host's, since peers may resolve
  // the name differently.
  bool try_to_serve() {
    const StoreAddress& address = access_.address;
    std::vector<os::Descriptor> sockets;
    if (address.kind == StoreAddress::Kind::tcp) {
      const std::array own = {IpAddress::parse(address.host).value_or(IpAddress())};
      std::optional<TcpListeners> tcp =
          TcpListeners::open(address.port, own, !address.on_loopback());
      if (!tcp) return false;
      if (tcp->sockets.empty()) {
        fail(CONVOKE_ERROR_SYSTEM, "cannot serve the store {}: this host lacks that address",
             address.describe());
      }
      sockets = std::move(tcp->sockets);
    }
    if (os::Descriptor local = os::listen_locally(local_name_of(address))) {
      sockets.push_back(std::move(local));
    }
    if (sockets.empty()) return false;
    server_.emplace(std::move(sockets));
    return true;
  }

  Async<Answer> identify_holder() {
    const Race::Rules rules = {access_.credentials};
    Race race(loop_, {LocalRoute{local_name_of(access_.address)}}, rules);
    const Attempt* attempt = co_await race.next(from_now(kWaitForBusyPort));
    const bool has_answered = attempt != nullptr && (attempt->result == Attempt::Result::reached ||
                                                     attempt->result == Attempt::Result::refused);
    co_return has_answered ? attempt->refusal.answer : Answer::other_program;
  }

  [[noreturn]] void fail_as_busy(Answer holder) const {
    const std::string store = access_.address.describe();
    if (holder == Answer::accepted) {
      throw Error(CONVOKE_ERROR_MISMATCH,
                  text("rank 0 is a duplicate: the store's address {} is in use by another rank 0; "
                       "give each process its own rank, and each job its own CONVOKE_JOB or "
                       "CONVOKE_STORE",
                       store),
                  {0});
    }
    fail(
        CONVOKE_ERROR_SYSTEM,
        "cannot serve the store {}: its port is already in use{}; name a free one in CONVOKE_STORE",
        store, holder == Answer::other_program ? "" : " by another job");
  }

  std::optional<Server> server_;
};

}  // namespace
}  // namespace convoke::tcp_store

std::unique_ptr<convoke::Store> convoke::make_served_store(const JoinOptions& options,
                                                           network::EventLoop& loop,
                                                           const MeetingClock& clock) {
  return std::make_unique<tcp_store::ServedStore>(options, loop, clock);
}
