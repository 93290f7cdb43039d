// Finds the failures of calls that a graph replays. Those have no Operation, so only the
// communicator's status shows a failure.
#pragma once

#include <memory>

namespace convoke::pytorch {

class Group;

// From now on, any failure of this group's communicator is one that the program must see.
void expect_replays(const std::shared_ptr<Group>& group);

// Adds those failures to the unseen ones.
void note_failed_replays();

}  // namespace convoke::pytorch
