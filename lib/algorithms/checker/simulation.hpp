// The executor at its least helpful. A send finishes only when the receiver takes the message, and
// a step takes its messages only once all have come. Then it waits for the sends that read its
// target, and then it computes. A step of several blocks may take many messages' time, so it waits
// for those sends first. No step disables another, so one order of ranks stands for
// all.
//
// One tile stands for many too, given that every message is received in the stage after its send.
#pragma once

#include <span>
#include <vector>

#include "algorithms/checker/contract.hpp"

namespace convoke::checker {

// Runs every rank to its end. Throws if a step is illegal or the ranks deadlock.
std::vector<Outcome> simulate(const Contract& contract, std::span<const Schedule> schedules);

}  // namespace convoke::checker
