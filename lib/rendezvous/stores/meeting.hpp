// Ranks meet through a store, and each leaves with every rank's card.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"
#include "convoke.h"
#include "network/join_options.hpp"

namespace convoke {

// Neither contacts the store. Both throw on bad input.
std::shared_ptr<const StoreAddress> parse_store_url(std::string_view url);
std::shared_ptr<const StoreAddress> custom_store(const convoke_store_callbacks& callbacks);

inline constexpr int kLargestJob = 1 << 16;

using JobId = std::array<uint8_t, 16>;  // random, so no two meetings share one

struct Meeting {
  JobId job;
  std::vector<std::string> cards;  // by rank
};

// Makes this rank's card, given the local IP address by which it reached the store, or "".
using CardMaker = std::function<std::string(const std::string& address_toward_store)>;

// Blocks until all options.size ranks (two or more) have met. When it returns, this rank has
// finished with the store. Throws an Error that says who or what was missing, and
// CONVOKE_ERROR_ABORTED soon after a stop is requested.
Meeting meet(const JoinOptions& options, const CardMaker& make_card, Time deadline,
             const std::stop_token& stop);

}  // namespace convoke
