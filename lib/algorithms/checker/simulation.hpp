// Runs schedules with the weakest guarantees that the executor gives:
// - A send finishes only when the receiver takes the message.
// - A step takes its messages only once all have come. It then waits for the sends that read its
//   target, and then computes.
// - A step of several blocks may need several messages, so it waits for those sends first.
//
// Running a step never stops another from running, so one order of the ranks covers all orders. One
// tile covers many too, since every message is received in the stage after its send.
#pragma once

#include <span>
#include <vector>

#include "algorithms/checker/contract.hpp"

namespace convoke::checker {

// Runs every rank to its end. Throws if a step is illegal or the ranks deadlock.
std::vector<Outcome> simulate(const Contract& contract, std::span<const Schedule> schedules);

}  // namespace convoke::checker
