#include "run/relay.hpp"

#include <poll.h>
#include <sys/ioctl.h>

#include <cerrno>

#include "os/thread.hpp"

namespace convoke::tool {
namespace {

constexpr size_t kReadBytes = 64 << 10;
constexpr size_t kLongestLine = 16 << 20;  // a longer one goes out in pieces

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd room{.fd = fd, .events = POLLOUT};
      ::poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

Relay::~Relay() {
  doorbell_.close_writer();
  if (thread_.joinable()) thread_.join();
  drain();
  for (Stream& stream : streams_) finish(stream);
  write_all(STDERR_FILENO, notices_);
}

void Relay::add(Pipe pipe, int destination) {
  pipe.close_writer();
  streams_.push_back({std::move(pipe), destination});
}

void Relay::start() {
  thread_ = os::start_thread("convoke-relay", [this] { run(); });
}

void Relay::say(std::string_view message) {
  const std::lock_guard lock(mutex_);
  if (notices_.empty()) write_all(doorbell_.writer(), "!");
  notices_ += text("convoke: {}\n", message);
}

std::string Relay::take_notices() {
  const std::lock_guard lock(mutex_);
  return std::exchange(notices_, {});
}

void Relay::run() {
  std::vector<pollfd> watched;
  for (;;) {
    watched.clear();
    for (const Stream& stream : streams_) watched.push_back({stream.pipe.reader(), POLLIN});
    watched.push_back({doorbell_.reader(), POLLIN});
    if (::poll(watched.data(), watched.size(), -1) < 0) continue;

    for (size_t i = 0; i < streams_.size(); ++i) {
      if (watched[i].revents != 0) pump(streams_[i], kReadBytes);
    }
    if (watched.back().revents != 0) {
      char ring = 0;
      if (::read(doorbell_.reader(), &ring, 1) == 0) return;
      const std::string notices = take_notices();
      drain();
      write_all(STDERR_FILENO, notices);
    }
  }
}

// Reads only what is waiting now: a process that has left the job may write on for ever.
void Relay::drain() {
  for (Stream& stream : streams_) {
    int waiting = 0;
    if (::ioctl(stream.pipe.reader(), FIONREAD, &waiting) == 0 && waiting > 0) {
      pump(stream, waiting);
    }
  }
}

void Relay::pump(Stream& stream, size_t bytes) {
  std::string& held = stream.unfinished_line;
  const size_t old_size = held.size();
  held.resize(old_size + bytes);
  const ssize_t got = ::read(stream.pipe.reader(), held.data() + old_size, bytes);
  held.resize(got > 0 ? old_size + got : old_size);
  if (got <= 0) return finish(stream);

  const size_t newline = std::string_view(held).substr(old_size).rfind('\n');
  if (newline == std::string_view::npos && held.size() < kLongestLine) return;
  const size_t ready = newline == std::string_view::npos ? held.size() : old_size + newline + 1;
  // When our reader has gone, the rank learns of it as it would in a pipeline.
  if (!write_all(stream.destination, {held.data(), ready})) stream.pipe.close_reader();
  held.erase(0, ready);
}

void Relay::finish(Stream& stream) {
  if (!stream.unfinished_line.empty()) {
    write_all(stream.destination, std::exchange(stream.unfinished_line, {}) + '\n');
  }
  stream.pipe.close_reader();
}

}  // namespace convoke::tool
