#include "memory/device.hpp"

#include <atomic>

#include "base/error.hpp"
#include "memory/polling.hpp"

namespace convoke {
namespace {

std::atomic<bool> a_device_is_open = false;

}  // namespace

Device::Device(const DeviceFacts& facts) : facts(facts) { a_device_is_open = true; }

bool Device::any_is_open() { return a_device_is_open.load(std::memory_order_relaxed); }

void Device::require_same(const Device& other) const {
  if (&other == this) return;
  refuse("a rank keeps to one GPU and context: its earlier calls used GPU {}, and this one GPU {}",
         facts.ordinal, other.facts.ordinal);
}

void Device::wait(Ticket ticket) {
  constexpr Duration kLongestWait = std::chrono::seconds(60);
  if (!poll_until([&] { return done(ticket); }, kLongestWait)) {
    fail(CONVOKE_ERROR_SYSTEM, "the GPU has not made a copy in {}", describe(kLongestWait));
  }
}

}  // namespace convoke
