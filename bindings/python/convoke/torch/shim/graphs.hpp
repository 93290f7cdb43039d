// Finds the failures of calls that a graph replays. No operation stands for those, so only their
// communicator tells.
#pragma once

#include <memory>

namespace convoke::pytorch {

class Group;

// From now on, any failure of this group's communicator is one that the program must see.
void expect_replays(const std::shared_ptr<Group>& group);

// Adds those failures to the unseen ones.
void note_failed_replays();

}  // namespace convoke::pytorch
