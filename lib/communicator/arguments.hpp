// Checks a call's arguments. Nothing here writes to a buffer.
#pragma once

#include <span>
#include <string_view>

#include "base/call.hpp"
#include "base/error.hpp"
#include "base/types.hpp"
#include "executor/binding.hpp"

namespace convoke {

// One of a collective's two buffers, as the caller gave it.
struct BufferArguments {
  bool operator==(const BufferArguments&) const = default;

  const void* data = nullptr;
  const size_t* counts = nullptr;
  const size_t* offsets = nullptr;
};

struct CollectiveArguments {
  bool operator==(const CollectiveArguments&) const = default;

  Operation operation = Operation::barrier;
  BufferArguments send;
  BufferArguments recv;
  size_t count = 0;
  convoke_dtype dtype = CONVOKE_UINT8;
  convoke_op op = 0;
  int root = 0;
};

// Fills in `binding`, and all of `call` that does not depend on the operator or the algorithm.
void bind_collective(const CollectiveArguments& arguments, int rank, int size, Call& call,
                     Binding& binding);

inline const TypeInfo& checked_type(convoke_dtype dtype) {
  const TypeInfo& type = type_info(dtype);
  if (type.size == 0) refuse("dtype {} is not a convoke_dtype", static_cast<int>(dtype));
  return type;
}

inline void check_rank(std::string_view role, int rank, int size) {
  if (rank < 0 || rank >= size) {
    refuse("{} {} is out of range: the ranks are 0 to {}", role, rank, size - 1);
  }
}

// `count` elements, starting `offset` elements into the buffer called `name`.
std::span<std::byte> checked_span(std::string_view name, const void* data, size_t offset,
                                  size_t count, const TypeInfo& type);

}  // namespace convoke
