// A ticket leads to a store that some process serves for as long as it runs, and admits its bearer.
// That process need not be rank 0, or a rank at all.
#pragma once

#include <memory>

#include "convoke.h"
#include "network/join_options.hpp"

namespace convoke {

// The first call starts this process's store, within the options' ports and interfaces.
convoke_ticket issue_ticket(const JoinOptions& options);

// Throws if it is none.
std::shared_ptr<const StoreAddress> store_of(const convoke_ticket& ticket);

}  // namespace convoke
