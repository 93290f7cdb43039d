#include "failures.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace convoke::pytorch {

Failure::Failure(const std::string& message, SeenFlag seen)
    : c10::DistBackendError(C10_BUILD_ERROR(DistBackendError, "Convoke: " + message)),
      seen_(std::move(seen)) {}

const char* Failure::what() const noexcept {
  mark_seen();
  return c10::DistBackendError::what();
}

const char* Failure::what_without_backtrace() const noexcept {
  mark_seen();
  return c10::DistBackendError::what_without_backtrace();
}

// Never destroyed, since it is used at exit. A forked child starts afresh.
UnseenFailures& UnseenFailures::instance() {
  static UnseenFailures* failures = [] {
    pthread_atfork(nullptr, nullptr, [] { failures = new UnseenFailures; });
    return new UnseenFailures;
  }();
  return *failures;
}

void UnseenFailures::add(GroupId group, const Failure& failure, bool is_orphaned) {
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.failure.is_same_as(failure); });
  if (known != entries_.end()) {
    known->is_orphaned |= is_orphaned;
  } else {
    entries_.push_back({group, failure, is_orphaned});
  }
  forget_seen();
}

std::optional<Failure> UnseenFailures::take(GroupId group, bool only_orphaned) {
  if (is_empty_) return std::nullopt;
  const std::lock_guard lock(mutex_);
  forget_seen();
  const auto oldest = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.group == group && (entry.is_orphaned || !only_orphaned);
  });
  if (oldest == entries_.end()) return std::nullopt;
  oldest->failure.mark_seen();
  return oldest->failure;
}

// Python's own exit handlers cannot set the status. This runs after all of them, and the C library
// goes on to its remaining handlers when one calls exit again.
void UnseenFailures::report_at_exit() {
  const auto report = [](int status, void* /*context*/) {
    if (instance().print_all() && status == EXIT_SUCCESS) std::exit(EXIT_FAILURE);
  };
  on_exit(report, nullptr);
}

void UnseenFailures::forget_seen() {
  entries_.remove_if([](const Entry& entry) { return entry.failure.is_seen(); });
  is_empty_ = entries_.empty();
}

// False if there is none.
bool UnseenFailures::print_all() {
  const std::lock_guard lock(mutex_);
  forget_seen();
  for (const Entry& entry : entries_) {
    std::fprintf(stderr, "The program has ended without seeing this failure. %s\n",
                 entry.failure.what_without_backtrace());
  }
  return !entries_.empty();
}

}  // namespace convoke::pytorch
