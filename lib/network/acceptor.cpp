#include "network/acceptor.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "base/log.hpp"
#include "network/sockets.hpp"

namespace convoke::network {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTimeToGreet = 10s;
constexpr Duration kPauseWhenFull = 1ms;
constexpr Duration kPauseAfterError = 20ms;

// Connections that are about to close may hold the last descriptors for a moment.
constexpr Duration kLongestShortage = 200ms;

}  // namespace

Acceptor::Acceptor(EventLoop& loop, std::span<const os::Descriptor> listeners,
                   Credentials credentials, size_t capacity, Service& service)
    : loop_(loop), credentials_(std::move(credentials)), capacity_(capacity), service_(service) {
  for (const os::Descriptor& listener : listeners) {
    listening_.push_back(loop.spawn(listen(listener.get())));
  }
}

// It accepts one connection in each turn of the loop, so that each one's greeting can be read
// before newer connections evict it.
Async<> Acceptor::listen(int listener) {
  Watch watch(loop_, listener);
  Time shortage_ends = kNever;
  while (true) {
    while (identified_.size() >= capacity_) co_await loop_.sleep_until(from_now(kPauseWhenFull));
    co_await watch.until_readable(kNever);

    sockaddr_storage storage = {};
    socklen_t size = sizeof storage;
    auto* source = reinterpret_cast<sockaddr*>(&storage);
    os::Descriptor socket(::accept4(listener, source, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    const int code = socket ? 0 : errno;
    if (code == 0 || would_block() || code == ECONNABORTED) {
      shortage_ends = kNever;
      if (socket) add(std::move(socket), IpAddress::of(source));
    } else if (!unidentified_.empty()) {
      unidentified_.pop_front();
    } else {
      shortage_ends = std::min(shortage_ends, from_now(kLongestShortage));
      if (is_out_of_descriptors(code) && Clock::now() >= shortage_ends) {
        service_.on_out_of_descriptors("cannot accept a connection: " + explain(code));
      }
      co_await loop_.sleep_until(from_now(kPauseAfterError));
    }
  }
}

void Acceptor::add(os::Descriptor socket, Source source) try {
  if (unidentified_.size() == kMostUnidentified) unidentified_.pop_front();
  const auto entry =
      unidentified_.insert(unidentified_.end(), {Stream(loop_, std::move(socket)), source});
  entry->task = loop_.spawn(handle(entry));
} catch (const std::exception& error) {
  log(CONVOKE_LOG_INFO, "cannot take a connection: {}", error.what());
}

Async<> Acceptor::handle(Entry entry) {
  const std::function<void()> promote = [this, entry] {
    if (!std::exchange(entry->is_identified, true))
      identified_.splice(identified_.end(), unidentified_, entry);
  };
  try {
    const Greeting outcome = co_await handshake_as_acceptor(entry->stream, credentials_,
                                                            from_now(kTimeToGreet), promote);
    if (outcome.answer == Answer::accepted) {
      promote();
      co_await service_.serve(entry->stream, entry->source);
    } else {
      service_.on_refused(outcome, entry->source);
    }
  } catch (const BrokenStream& broken) {
    if (broken.cause == BrokenStream::Cause::nonsense) {
      log(CONVOKE_LOG_INFO, "dropped a connection: {}", broken.reason);
    }
  } catch (const std::exception& error) {
    log(CONVOKE_LOG_INFO, "dropped a connection: {}", error.what());
  }
  (entry->is_identified ? identified_ : unidentified_).erase(entry);
}

}  // namespace convoke::network
