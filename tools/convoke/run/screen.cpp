#include "run/screen.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace convoke::tool {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWaitForOwnEnd = 200ms;  // before an unfinished line goes out
constexpr Duration kWaitForOtherEnd = 2s;   // before another rank's open line is broken off
constexpr size_t kLongestLine = 16 << 20;   // a longer one goes out in pieces
constexpr size_t kSmallestBuffer = 4096;    // that a C or Python program keeps for a pipe

}  // namespace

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

void Backlog::add(std::string_view more, Time now) {
  const size_t line_start = more.rfind('\n') + 1;  // 0 if there is no newline
  since = line_start > 0 && whole_lines == 0 ? now : std::min(since, now);
  if (line_start > 0) whole_lines = bytes.size() + line_start;
  is_bar = (is_bar && line_start == 0) || more.find('\r', line_start) != std::string_view::npos;
  is_cut = !is_bar && more.size() >= kSmallestBuffer;
  bytes += more;
}

Time Screen::due(const Backlog& backlog) const {
  if (backlog.bytes.size() >= kLongestLine) return Time();
  const bool has_lines = backlog.whole_lines > 0;
  if (open_ != nullptr && open_ != &backlog && !open_->is_bar) {
    return has_lines || backlog.is_bar ? after(backlog.since, kWaitForOtherEnd) : kNever;
  }
  if (has_lines) return backlog.since;
  return backlog.is_cut ? kNever : after(backlog.since, kWaitForOwnEnd);
}

bool Screen::show(Backlog& backlog) {
  const bool has_lines = backlog.whole_lines > 0;
  if (open_ != &backlog) {
    // Bars draw over each other, as they would on a terminal without a launcher.
    const bool draws_over = open_ != nullptr && open_->is_bar && backlog.is_bar && !has_lines;
    draws_over ? static_cast<void>(write_all(backlog.destination, "\r")) : break_line();
    backlog.shown = 0;
  }
  std::string& bytes = backlog.bytes;
  const size_t end = has_lines ? backlog.whole_lines : bytes.size();
  const bool written = write_all(
      backlog.destination, std::string_view(bytes).substr(backlog.shown, end - backlog.shown));

  // Of an open line, only what would have to be written again is kept.
  size_t done = end;
  if (!has_lines && end < kLongestLine) {
    const size_t last_return = bytes.rfind('\r', bytes.find_last_not_of('\r'));
    done = last_return == std::string::npos ? 0 : last_return;
  }
  bytes.erase(0, done);
  backlog.shown = end - done;
  backlog.whole_lines = 0;
  backlog.since = bytes.size() > backlog.shown ? Clock::now() : kNever;
  open_ = has_lines ? nullptr : &backlog;
  return written;
}

void Screen::close(Backlog& backlog) {
  const bool has_unshown_end =
      backlog.bytes.size() > backlog.whole_lines && backlog.since != kNever;
  if (has_unshown_end || (open_ == &backlog && backlog.whole_lines == 0)) {
    backlog.add("\n", Clock::now());
  }
}

void Screen::break_line() {
  if (open_ != nullptr) write_all(std::exchange(open_, nullptr)->destination, "\n");
}

}  // namespace convoke::tool
