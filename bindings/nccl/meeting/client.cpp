#include "meeting/client.hpp"

#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "errors.hpp"

namespace convoke::nccl {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using SharedClient = std::shared_ptr<Client>;

constexpr auto kPatience = 60s;

class Attempt {
 public:
  explicit Attempt(const Endpoint& endpoint)
      : ip_(endpoint.ip()),
        socket_(::socket(endpoint.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
    const bool started =
        is_open() && (::connect(fd(), &endpoint.any, endpoint.size()) == 0 || errno == EINPROGRESS);
    if (!started) give_up(std::generic_category().message(errno));
  }

  int fd() const { return socket_.fd(); }
  bool is_open() const { return fd() >= 0; }
  Socket take() { return std::move(socket_); }
  std::string describe() const { return ip_ + ": " + problem_; }

  // The greeting is sent in one piece, so it is whole once the socket is readable.
  bool is_greeted_by(const Token& server) try {
    if (socket_.receive_token() == server) return true;
    give_up("another process answers");
    return false;
  } catch (const std::system_error& error) {
    give_up(error.code().message());
    return false;
  }

 private:
  void give_up(std::string problem) {
    problem_ = std::move(problem);
    socket_ = Socket();
  }

  std::string ip_;
  Socket socket_;
  std::string problem_ = "no answer";
};

std::vector<Attempt> start_attempts(const Ticket& ticket) {
  std::vector<Attempt> attempts;
  attempts.emplace_back(Endpoint(in_addr{htonl(INADDR_LOOPBACK)}, ticket.port));
  for (const in_addr address : ticket.ipv4) {
    if (address.s_addr != INADDR_ANY) attempts.emplace_back(Endpoint(address, ticket.port));
  }
  for (const in6_addr& address : ticket.ipv6) {
    if (!IN6_IS_ADDR_UNSPECIFIED(&address)) attempts.emplace_back(Endpoint(address, ticket.port));
  }
  return attempts;
}

Socket dial(const Ticket& ticket) {
  std::vector<Attempt> attempts = start_attempts(ticket);
  const auto limit = Clock::now() + kPatience;
  while (std::ranges::any_of(attempts, &Attempt::is_open) && Clock::now() < limit) {
    std::vector<pollfd> watched(attempts.size());
    std::ranges::transform(attempts, watched.begin(), [](const Attempt& attempt) {
      return pollfd{attempt.fd(), POLLIN};
    });
    ::poll(watched.data(), watched.size(), 1000);
    for (size_t index = 0; index < attempts.size(); ++index) {
      Attempt& attempt = attempts[index];
      if (watched[index].revents != 0 && attempt.is_greeted_by(ticket.server))
        return attempt.take();
    }
  }
  std::string message = "cannot reach the process that made the unique id, at port " +
                        std::to_string(ntohs(ticket.port)) +
                        "; it must run until the ranks have met";
  for (const Attempt& attempt : attempts) message += "; " + attempt.describe();
  throw Failure(Result::remote_error, message);
}

template <class Request>
convoke_status with_client(void* context, Request request) noexcept try {
  return request(**static_cast<SharedClient*>(context));
} catch (const std::exception&) {
  return CONVOKE_ERROR_SYSTEM;
}

convoke_status set(void* context, const char* key, const void* value, size_t size) {
  return with_client(context, [&](const Client& client) {
    client.ask(kSet, key, {static_cast<const char*>(value), size});
    return CONVOKE_OK;
  });
}

convoke_status get(void* context, const char* key, int64_t /*wait_ms*/, void* value,
                   size_t capacity, size_t* size) {
  return with_client(context, [&](const Client& client) {
    const std::string reply = client.ask(kGet, key);
    if (!reply.starts_with(kFound)) return CONVOKE_PENDING;
    *size = reply.size() - 1;
    if (*size <= capacity) reply.copy(static_cast<char*>(value), *size, 1);
    return CONVOKE_OK;
  });
}

convoke_status remove(void* context, const char* key) {
  return with_client(context, [&](const Client& client) {
    client.ask(kRemove, key);
    return CONVOKE_OK;
  });
}

void release(void* context) { delete static_cast<SharedClient*>(context); }

}  // namespace

Client::Client(const Ticket& ticket) : socket_(dial(ticket)), prefix_(hex(ticket.meeting)) {
  socket_.set_patience(kPatience);
  socket_.send(ticket.secret);
}

std::string Client::ask(std::string_view verb, const char* key, std::string_view value) const {
  socket_.send({verb, prefix_ + key, value});
  return socket_.receive_string();
}

convoke_store* make_store(const SharedClient& client) {
  const convoke_store_callbacks callbacks = {.struct_size = sizeof callbacks,
                                             .context = new SharedClient(client),
                                             .set = set,
                                             .get = get,
                                             .remove = remove,
                                             .release = release};
  convoke_store* store = nullptr;
  check(convoke_store_create_custom(&callbacks, &store));
  return store;
}

void hang_up_after(convoke_request* creation, const SharedClient& client) {
  const auto hang_up = [](void* context, convoke_status /*status*/) {
    (*static_cast<SharedClient*>(context))->hang_up();
    release(context);
  };
  check(convoke_request_on_completion(creation, hang_up, new SharedClient(client)));
}

}  // namespace convoke::nccl
