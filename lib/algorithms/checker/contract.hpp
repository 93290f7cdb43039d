// Each operation's specification: the inputs that a rank has, and the outputs that it must end
// with.
#pragma once

#include <span>
#include <vector>

#include "algorithms/checker/checker.hpp"
#include "algorithms/checker/value.hpp"

namespace convoke::checker {

// Whether the operation is ever run in place, or ever out of place.
bool has_form(Operation operation, bool in_place);

// One rank's state at the end of a call.
struct Outcome {
  std::vector<Value> output;
  RankSet heard_from;  // directly or through others
};

class Contract {
 public:
  Contract(const Scenario& scenario, int size, int parts);

  int blocks() const { return blocks_; }
  bool in_place() const { return scenario_.in_place; }

  bool has_input(int rank, int block) const;
  bool has_output(int rank, int block) const;
  // A broadcast's root reads its one buffer under either name.
  bool may_read_output(int rank, int block) const;

  // Blocks with the same number here are equally long in every call. Throws if the rank cannot know
  // the length.
  int length_of(int rank, Range::Buffer buffer, int block) const;

  // Blocks can share a message only if both ends know the longest block's length, which decides how
  // many fit.
  bool may_join_blocks() const;

  void check_outcomes(std::span<const Outcome> outcomes) const;

 private:
  void check_moved(int rank, int block, const Value& value) const;
  void check_reduced(int rank, int block, const Value& value) const;

  Scenario scenario_;
  int size_;
  int blocks_;
};

}  // namespace convoke::checker
