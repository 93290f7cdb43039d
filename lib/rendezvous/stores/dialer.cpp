#include "rendezvous/stores/dialer.hpp"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>

#include "base/error.hpp"
#include "os/thread.hpp"

namespace convoke {
namespace {

using namespace std::chrono_literals;

// The kernel leaves ever longer gaps between its SYNs, which would keep a late store waiting.
constexpr Duration kConnectPatience = 1500ms;
constexpr Duration kGreetingPatience = 30s;

std::string meaning_of(int error) { return std::generic_category().message(error); }

// Dialling a local port that nobody listens on, from that same port, succeeds.
bool connected_to_itself(int fd) {
  return StoreEndpoint::near_end(fd) == StoreEndpoint::far_end(fd);
}

}  // namespace

// getaddrinfo cannot be interrupted, so it runs on a thread that can be left behind.
class StoreDialer::Lookup {
 public:
  Lookup(const std::string& host, uint16_t port)
      : thread_(os::start_thread("convoke-lookup", [state = state_, host, port] {
          try {
            state->result = look_up_endpoints(host, port);
          } catch (const std::bad_alloc&) {
            state->result.problem = "out of memory";
          }
          state->done = true;
          state->bell.ring();
        })) {}

  ~Lookup() { state_->done ? thread_.join() : thread_.detach(); }

  pollfd watch() const { return state_->bell.handle(); }
  const StoreEndpoints* result() const { return state_->done ? &state_->result : nullptr; }

 private:
  struct State {
    os::Doorbell bell;
    StoreEndpoints result;
    std::atomic<bool> done = false;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::thread thread_;
};

StoreDialer::StoreDialer(const StoreAddress& address, Ready ready, const Waiter& waiter)
    : host_(address.host), port_(address.port), ready_(ready), waiter_(waiter) {
  for (const StoreEndpoint& endpoint : literal_endpoints(address).list) {
    attempts_.push_back({endpoint});
  }
  if (attempts_.empty()) next_lookup_ = Clock::now();
}

StoreDialer::~StoreDialer() = default;

std::optional<StoreChannel> StoreDialer::dial(Time until) {
  do {
    refresh_addresses();
    Time wake = std::min(until, next_lookup_);
    std::vector<pollfd> watched;
    for (Attempt& attempt : attempts_) {
      if (Clock::now() >= attempt.restart) start(attempt);
      const short event = attempt.connected ? POLLIN : POLLOUT;
      watched.push_back({.fd = attempt.socket.get(), .events = event});
      wake = std::min(wake, attempt.restart);
    }
    if (lookup_) watched.push_back(lookup_->watch());
    waiter_.poll(watched, wake);

    // Starting after the last choice keeps a useless address from shutting the others out.
    for (size_t turn = 0; turn < attempts_.size(); ++turn) {
      last_ = (last_ + 1) % attempts_.size();
      if (watched[last_].revents != 0 && advance(attempts_[last_])) {
        return StoreChannel(std::exchange(attempts_[last_].socket, {}), waiter_);
      }
    }
  } while (Clock::now() < until);
  return std::nullopt;
}

void StoreDialer::reject(std::string reason) { give_up(attempts_[last_], std::move(reason)); }

std::string StoreDialer::describe_attempts() const {
  if (attempts_.empty()) return text("the name {} does not resolve: {}", host_, lookup_problem_);
  std::string description;
  for (const Attempt& attempt : attempts_) {
    if (!description.empty()) description += "; ";
    if (const std::string ip = attempt.endpoint.ip(); !ip.empty()) description += ip + ": ";
    description += attempt.problem.empty() ? "no answer" : attempt.problem;
  }
  return description;
}

// A name is looked up repeatedly, since a restarted host may come back at another address.
void StoreDialer::refresh_addresses() {
  if (Clock::now() >= next_lookup_) {
    lookup_ = std::make_unique<Lookup>(host_, port_);
    next_lookup_ = kNever;
  }
  const StoreEndpoints* found = lookup_ ? lookup_->result() : nullptr;
  if (found == nullptr) return;
  for (const StoreEndpoint& endpoint : found->list) {
    if (std::ranges::count(attempts_, endpoint, &Attempt::endpoint) == 0) {
      attempts_.push_back({endpoint});
    }
  }
  lookup_problem_ = found->problem;
  lookup_.reset();
  next_lookup_ = Clock::now() + std::clamp<Duration>(waiter_.elapsed() / 4, 100ms, 1s);
}

void StoreDialer::start(Attempt& attempt) const {
  attempt.socket = attempt.endpoint.open_socket();
  if (!attempt.socket && (errno == EMFILE || errno == ENFILE)) fail_with_errno("dial the store");
  attempt.connected = false;
  attempt.restart = Clock::now() + kConnectPatience;
  const bool started = attempt.socket && (::connect(attempt.socket.get(), attempt.endpoint.get(),
                                                    attempt.endpoint.size) == 0 ||
                                          errno == EINPROGRESS || errno == EINTR);
  if (!started) give_up(attempt, meaning_of(errno));
}

void StoreDialer::give_up(Attempt& attempt, std::string problem) const {
  attempt.socket = {};
  attempt.problem = std::move(problem);
  attempt.restart = Clock::now() + waiter_.retry_delay();
}

// Handles an event on the socket, and says whether it is ready.
bool StoreDialer::advance(Attempt& attempt) const {
  if (attempt.connected) return true;
  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(attempt.socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error == 0 && connected_to_itself(attempt.socket.get())) error = ECONNREFUSED;
  if (error != 0) {
    give_up(attempt, meaning_of(error));
    return false;
  }
  attempt.connected = true;
  attempt.problem = "something listens there but says nothing";
  attempt.restart = Clock::now() + kGreetingPatience;
  return ready_ == Ready::connected;
}

}  // namespace convoke
