// One collective call of a whole group: every rank's buffers, and what they must hold afterwards.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/call.hpp"
#include "ranks.hpp"
#include "reference.hpp"

namespace convoke::test {

std::vector<Operation> all_collectives();
std::vector<Operation> all_reductions();

// An operator that the ranks created, in place of a built-in one.
struct CreatedOperator {
  std::vector<convoke_op> id_at_rank;
  std::function<Bytes(const std::vector<Bytes>& inputs)> reference;
};

struct Arguments {
  Operation operation = Operation::allreduce;
  size_t count = 1;  // the `v` forms draw theirs from 0 to about twice this
  convoke_dtype dtype = CONVOKE_INT32;
  convoke_op op = CONVOKE_SUM;
  int root = 0;
  bool in_place = false;  // where the operation has such a form
  bool rounding = false;  // use inputs that only the left fold gets right
  uint32_t flags = 0;     // of convoke_options
  std::string algorithm;  // empty: the library's choice
  const CreatedOperator* created = nullptr;
};

class Collective {
 public:
  Collective(Arguments arguments, int size, Random& random);

  convoke_status issue(convoke_comm* comm, const convoke_options* options);

  // Throws unless the rank's `recv` is right, and all else in and around its buffers is untouched.
  void verify(int rank) const;

  // Issues it on every rank, and verifies them.
  void run(Ranks& ranks);

 private:
  // One of a rank's two buffers. All is in elements.
  struct Buffer {
    std::vector<size_t> counts;  // of its blocks: none, one, or one a rank
    std::vector<size_t> offsets;
    bool packed = true;
    size_t extent = 0;
    size_t start = 0;  // in the rank's memory
  };

  struct Member {
    Buffer send;
    Buffer recv;
    Bytes memory;
    Bytes expected;
  };

  static Buffer lay_out(std::vector<size_t> counts, bool scattered, Random& random);
  void allocate(int rank, Random& random);
  void predict(int rank);
  Bytes contribution(int from, int to) const;
  size_t byte_of(const Buffer& buffer, size_t block) const;
  std::string describe() const;

  Arguments arguments_;
  size_t width_;
  std::vector<Member> members_;
};

}  // namespace convoke::test
