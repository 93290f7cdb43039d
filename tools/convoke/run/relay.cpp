#include "run/relay.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>

#include "os/thread.hpp"

namespace convoke::tool {
namespace {

constexpr size_t kReadBytes = 64 << 10;

bool is_same_file(int first, int second) {
  struct stat a = {};
  struct stat b = {};
  return ::fstat(first, &a) == 0 && ::fstat(second, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

int poll_timeout(Time until) {
  if (until == kNever) return -1;
  const Duration left = std::max(until - Clock::now(), Duration::zero());
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

}  // namespace

Relay::~Relay() {
  doorbell_.close_writer();
  if (thread_.joinable()) thread_.join();
  drain();
  for (Stream& stream : streams_) stream.screen->close(stream.backlog);
  show_whole_lines_then(notices_);
}

void Relay::add(Pipe pipe, int destination) {
  pipe.close_writer();
  streams_.push_back({std::move(pipe), &screen_of(destination), {destination}});
}

Screen& Relay::screen_of(int destination) {
  return screens_[is_same_file(destination, STDOUT_FILENO) ? 0 : 1];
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
    Time wake = kNever;
    for (const Stream& stream : streams_) {
      watched.push_back({stream.pipe.reader(), POLLIN});
      wake = std::min(wake, stream.screen->due(stream.backlog));
    }
    watched.push_back({doorbell_.reader(), POLLIN});
    if (::poll(watched.data(), watched.size(), poll_timeout(wake)) < 0) continue;

    for (size_t i = 0; i < streams_.size(); ++i) {
      Stream& stream = streams_[i];
      if (watched[i].revents != 0) pump(stream, kReadBytes);
      const Time due = stream.screen->due(stream.backlog);
      if (due != kNever && due <= Clock::now()) show(stream);
    }
    if (watched.back().revents != 0) {
      char ring = 0;
      if (::read(doorbell_.reader(), &ring, 1) == 0) return;
      const std::string notices = take_notices();
      drain();
      show_whole_lines_then(notices);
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
  buffer_.resize(std::max(buffer_.size(), bytes));
  const ssize_t got = ::read(stream.pipe.reader(), buffer_.data(), bytes);
  if (got > 0) return stream.backlog.add({buffer_.data(), static_cast<size_t>(got)}, Clock::now());
  stream.screen->close(stream.backlog);
  stream.pipe.close_reader();
}

// Open lines that have their ends go first, so that they are not broken off.
void Relay::show_whole_lines_then(std::string_view notices) {
  for (const bool only_if_due : {true, false}) {
    for (Stream& stream : streams_) {
      if (stream.backlog.whole_lines == 0) continue;
      if (!only_if_due || stream.screen->due(stream.backlog) <= Clock::now()) show(stream);
    }
  }
  if (notices.empty()) return;
  screen_of(STDERR_FILENO).break_line();
  write_all(STDERR_FILENO, notices);
}

// When our reader has gone, the rank learns of it as it would in a pipeline.
void Relay::show(Stream& stream) {
  if (!stream.screen->show(stream.backlog)) stream.pipe.close_reader();
}

}  // namespace convoke::tool
