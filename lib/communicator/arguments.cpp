#include "communicator/arguments.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

namespace convoke {
namespace {

using namespace std::string_view_literals;
using Bytes = std::span<std::byte>;

// What a buffer holds.
enum class Form : uint8_t {
  whole,       // `count` elements
  own,         // this rank's block of the other buffer: `count` elements
  own_listed,  // the same, but the other buffer's counts give its length
  even,        // `count` elements for each rank
  uneven,      // counts[r] elements for rank r
};

struct Side {
  Form form;
  bool root_only = false;
};

struct Shape {
  Side send;
  Side recv;
};

constexpr Shape shape_of(Operation operation) {
  using enum Form;
  constexpr bool kRootOnly = true;
  switch (operation) {
    // clang-format off
    case Operation::reduce:          return {{whole},             {whole, kRootOnly}};
    case Operation::reduce_scatter:  return {{even},              {own}};
    case Operation::reduce_scatterv: return {{uneven},            {own_listed}};
    case Operation::allgather:       return {{own},               {even}};
    case Operation::allgatherv:      return {{own_listed},        {uneven}};
    case Operation::gather:          return {{own},               {even, kRootOnly}};
    case Operation::gatherv:         return {{own},               {uneven, kRootOnly}};
    case Operation::scatter:         return {{even, kRootOnly},   {own}};
    case Operation::scatterv:        return {{uneven, kRootOnly}, {own}};
    case Operation::alltoall:        return {{even},              {even}};
    case Operation::alltoallv:       return {{uneven},            {uneven}};
    default:                         return {{whole},             {whole}};
      // clang-format on
  }
}

uintptr_t begin_of(Bytes bytes) { return reinterpret_cast<uintptr_t>(bytes.data()); }
uintptr_t end_of(Bytes bytes) { return begin_of(bytes) + bytes.size(); }

bool overlap(Bytes a, Bytes b) {
  return std::max(begin_of(a), begin_of(b)) < std::min(end_of(a), end_of(b));
}

class Binder {
 public:
  Binder(const CollectiveArguments& arguments, int rank, int size)
      : arguments_(arguments), type_(checked_type(arguments.dtype)), rank_(rank), size_(size) {}

  void bind(Shape shape, Call& call, Binding& binding) const {
    check_rank("root", arguments_.root, size_);
    const bool one_buffer = arguments_.operation == Operation::broadcast;
    bind_side(one_buffer ? "broadcast"sv : "send"sv, shape.send, arguments_.send, arguments_.recv,
              binding.input);
    bind_side("recv", shape.recv, arguments_.recv, arguments_.send, binding.output);

    call.operation = arguments_.operation;
    call.dtype = static_cast<uint8_t>(arguments_.dtype);
    call.root = arguments_.root;
    if (shape.send.form != Form::uneven && shape.recv.form != Form::uneven) {
      call.count = arguments_.count;
      return check_even_overlap(shape, binding);
    }
    if (shape.send.form == Form::own_listed) sign_counts(arguments_.recv.counts, call);
    if (shape.recv.form == Form::own_listed) sign_counts(arguments_.send.counts, call);
    if (present(shape.send) && present(shape.recv)) check_uneven_blocks(binding);
  }

 private:
  bool present(Side side) const { return !side.root_only || rank_ == arguments_.root; }

  void bind_side(std::string_view name, Side side, const BufferArguments& buffer,
                 const BufferArguments& other, CallBuffer& blocks) const {
    if (!present(side)) return;
    if (side.form == Form::uneven) return bind_uneven(name, buffer, blocks);

    size_t count = side.form == Form::own_listed ? checked_counts(other)[rank_] : arguments_.count;
    const size_t block_count = count;
    if (side.form == Form::even && __builtin_mul_overflow(count, size_, &count)) {
      refuse("the {} buffer's byte count overflows: {} blocks of {} elements", name, size_,
             block_count);
    }
    const Bytes bytes = checked_span(name, buffer.data, 0, count, type_);
    check_alignment(name, bytes);
    blocks.data = bytes.data();
    blocks.bytes = bytes.size();
    blocks.longest = block_count * type_.size;
    if (side.form == Form::even) blocks.stride = blocks.longest;
  }

  [[gnu::noinline]] void bind_uneven(std::string_view name, const BufferArguments& buffer,
                                     CallBuffer& blocks) const {
    const size_t* counts = checked_counts(buffer);
    blocks.uneven.reserve(size_);
    size_t offset = 0;
    for (int rank = 0; rank < size_; offset += counts[rank++]) {
      if (buffer.offsets != nullptr) offset = buffer.offsets[rank];
      const Bytes block = checked_span(name, buffer.data, offset, counts[rank], type_);
      check_alignment(name, block);
      blocks.uneven.push_back(block);
      blocks.longest = std::max(blocks.longest, block.size());
    }
  }

  static const size_t* checked_counts(const BufferArguments& buffer) {
    if (buffer.counts == nullptr) refuse("the array of counts is null");
    return buffer.counts;
  }

  // Copies work at any address; arithmetic does not.
  void check_alignment(std::string_view name, Bytes bytes) const {
    if ((begin_of(bytes) & (type_.alignment - 1)) != 0 && reduces(arguments_.operation)) {
      refuse("the {} buffer is misaligned: {} needs {}-byte alignment", name, type_.name,
             type_.alignment);
    }
  }

  void sign_counts(const size_t* counts, Call& call) const {
    for (const size_t count : std::span(counts, size_)) {
      call.count += count;
      call.detail = mix(call.detail, count);
    }
  }

  void check_even_overlap(Shape shape, const Binding& binding) const {
    const auto& [input, output] = binding;
    if (!overlap({input.data, input.bytes}, {output.data, output.bytes})) return;
    if (input[rank_].data() == output[rank_].data()) return;
    refuse_overlap(shape.send.form == shape.recv.form
                       ? "in place is send == recv"
                       : "in place, the smaller lies at this rank's block of the larger");
  }

  [[gnu::noinline]] void check_uneven_blocks(const Binding& binding) const {
    const Bytes own_input = binding.input[rank_];
    const Bytes own_output = binding.output[rank_];
    if (own_input.size() != own_output.size()) {
      refuse("this rank's own block has a count of {} in send but of {} in recv",
             own_input.size() / type_.size, own_output.size() / type_.size);
    }

    const std::vector<Bytes> written = sorted_disjoint_blocks(binding.output);
    const bool has_in_place = arguments_.operation != Operation::alltoallv;
    for (int rank = 0; rank < size_; ++rank) {
      if (binding.input.uneven.empty() && rank != rank_) continue;
      const Bytes read = binding.input[rank];
      if (has_in_place && rank == rank_ && read.data() == own_output.data()) continue;
      const auto first_beyond =
          std::partition_point(written.begin(), written.end(),
                               [&](Bytes block) { return end_of(block) <= begin_of(read); });
      if (first_beyond != written.end() && overlap(read, *first_beyond)) {
        refuse_overlap(has_in_place
                           ? "in place, the smaller lies at this rank's block of the larger"
                           : "alltoallv has no in-place form");
      }
    }
  }

  static std::vector<Bytes> sorted_disjoint_blocks(const CallBuffer& output) {
    std::vector<Bytes> blocks = output.uneven.empty() ? std::vector{output[0]} : output.uneven;
    std::erase_if(blocks, [](Bytes block) { return block.empty(); });
    std::sort(blocks.begin(), blocks.end(),
              [](Bytes a, Bytes b) { return begin_of(a) < begin_of(b); });
    if (std::adjacent_find(blocks.begin(), blocks.end(), overlap) != blocks.end()) {
      refuse("the counts and offsets make blocks of the recv buffer overlap");
    }
    return blocks;
  }

  [[noreturn]] static void refuse_overlap(std::string_view rule) {
    refuse("the send and recv buffers overlap ({})", rule);
  }

  const CollectiveArguments& arguments_;
  const TypeInfo& type_;
  int rank_;
  int size_;
};

// Compiled once for each operation, so that its shape costs no time.
template <Operation operation>
[[gnu::flatten]] void bind_as(const CollectiveArguments& arguments, int rank, int size, Call& call,
                              Binding& binding) {
  constexpr Shape kShape = shape_of(operation);
  Binder(arguments, rank, size).bind(kShape, call, binding);
}

constexpr auto kBinders = []<size_t... index>(std::index_sequence<index...>) {
  return std::array{bind_as<static_cast<Operation>(index)>...};
}
(std::make_index_sequence<kScheduledOperations>());

[[noreturn, gnu::cold, gnu::noinline]] void refuse_overflow(std::string_view name, size_t offset,
                                                            size_t count, const TypeInfo& type) {
  refuse("the {} buffer's byte count overflows: {} elements of {}{}", name, count, type.name,
         offset == 0 ? "" : text(" at offset {}", offset));
}

}  // namespace

void bind_collective(const CollectiveArguments& arguments, int rank, int size, Call& call,
                     Binding& binding) {
  kBinders[static_cast<size_t>(arguments.operation)](arguments, rank, size, call, binding);
}

std::span<std::byte> checked_span(std::string_view name, const void* data, size_t offset,
                                  size_t count, const TypeInfo& type) {
  if (count == 0) return {};
  ptrdiff_t end = 0;
  uintptr_t end_address = 0;
  if (__builtin_add_overflow(offset, count, &end) || __builtin_mul_overflow(end, type.size, &end) ||
      __builtin_add_overflow(reinterpret_cast<uintptr_t>(data), end, &end_address)) {
    refuse_overflow(name, offset, count, type);
  }
  if (data == nullptr) refuse("the {} buffer is null, but should hold {} elements", name, count);
  // Schedules never write to input, so one pointer type serves both buffers.
  return {static_cast<std::byte*>(const_cast<void*>(data)) + offset * type.size, count * type.size};
}

}  // namespace convoke
