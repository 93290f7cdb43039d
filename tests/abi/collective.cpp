#include "collective.hpp"

#include <algorithm>
#include <stdexcept>

#include "base/text.hpp"

namespace convoke::test {
namespace {

constexpr size_t kGuardElements = 17;

enum Traits {
  kSendsBlocks = 1,  // `send` has a block for each rank, rather than one for all
  kReceivesBlocks = 2,
  kRootSends = 4,  // and no other rank does
  kRootReceives = 8,
  kReduces = 16,
  kUneven = 32,
};

bool has(Operation operation, Traits trait) {
  static constexpr std::pair<Operation, int> kTraits[] = {
      {Operation::broadcast, kRootSends},
      {Operation::allreduce, kReduces},
      {Operation::reduce, kReduces | kRootReceives},
      {Operation::scan, kReduces},
      {Operation::reduce_scatter, kReduces | kSendsBlocks},
      {Operation::reduce_scatterv, kReduces | kSendsBlocks | kUneven},
      {Operation::allgather, kReceivesBlocks},
      {Operation::allgatherv, kReceivesBlocks | kUneven},
      {Operation::gather, kReceivesBlocks | kRootReceives},
      {Operation::gatherv, kReceivesBlocks | kRootReceives | kUneven},
      {Operation::scatter, kSendsBlocks | kRootSends},
      {Operation::scatterv, kSendsBlocks | kRootSends | kUneven},
      {Operation::alltoall, kSendsBlocks | kReceivesBlocks},
      {Operation::alltoallv, kSendsBlocks | kReceivesBlocks | kUneven}};
  return std::ranges::any_of(
      kTraits, [&](auto row) { return row.first == operation && (row.second & trait) != 0; });
}

// A count array that is spoilt when the call returns, by when the library must have copied it.
class Lent {
 public:
  explicit Lent(std::vector<size_t> values) : values_(std::move(values)) {}
  ~Lent() {
    for (volatile size_t& value : values_) value = 12345;
  }
  operator const size_t*() const { return values_.empty() ? nullptr : values_.data(); }

 private:
  std::vector<size_t> values_;
};

}  // namespace

std::vector<Operation> all_collectives() {
  std::vector<Operation> operations;
  for (size_t i = 0; i < kScheduledOperations; ++i) operations.push_back(static_cast<Operation>(i));
  return operations;
}

std::vector<Operation> all_reductions() {
  std::vector<Operation> operations = all_collectives();
  std::erase_if(operations, [](Operation operation) { return !has(operation, kReduces); });
  return operations;
}

Collective::Collective(Arguments arguments, int size, Random& random)
    : arguments_(std::move(arguments)),
      width_(convoke_dtype_size(arguments_.dtype)),
      members_(size) {
  const Operation operation = arguments_.operation;
  if (operation == Operation::barrier) arguments_.count = 0;
  if (operation == Operation::broadcast) arguments_.in_place = true;
  if (operation == Operation::alltoallv) arguments_.in_place = false;

  const bool uneven = has(operation, kUneven);
  const int send_blocks = has(operation, kSendsBlocks) ? size : 1;
  const int recv_blocks = has(operation, kReceivesBlocks) ? size : 1;
  std::vector<size_t> counts(send_blocks * recv_blocks, arguments_.count);
  if (uneven) {
    for (size_t& count : counts) count = random.one_in(4) ? 0 : random.below(2 * count + 1);
  }
  const auto count_between = [&](int from, int to) {
    return counts[from % recv_blocks * send_blocks + to % send_blocks];
  };

  for (int rank = 0; rank < size; ++rank) {
    std::vector<size_t> out;
    std::vector<size_t> in;
    if (rank == arguments_.root || !has(operation, kRootSends)) {
      for (int to = 0; to < send_blocks; ++to) out.push_back(count_between(rank, to));
    }
    if (rank == arguments_.root || !has(operation, kRootReceives)) {
      for (int from = 0; from < recv_blocks; ++from) in.push_back(count_between(from, rank));
    }
    members_[rank].send = lay_out(out, uneven && send_blocks > 1 && !random.one_in(3), random);
    members_[rank].recv = lay_out(in, uneven && recv_blocks > 1 && !random.one_in(3), random);
    allocate(rank, random);
  }
  for (int rank = 0; rank < size; ++rank) predict(rank);
}

Collective::Buffer Collective::lay_out(std::vector<size_t> counts, bool scattered, Random& random) {
  const int blocks = static_cast<int>(counts.size());
  Buffer buffer{std::move(counts), std::vector<size_t>(blocks), !scattered};
  const std::vector<int> shuffled = random.permutation(blocks);
  for (int place = 0; place < blocks; ++place) {
    const int block = scattered ? shuffled[place] : place;
    buffer.offsets[block] = buffer.extent + (scattered ? random.below(3) : 0);
    buffer.extent = buffer.offsets[block] + buffer.counts[block];
  }
  return buffer;
}

void Collective::allocate(int rank, Random& random) {
  auto& [send, recv, memory, expected] = members_[rank];
  send.start = recv.start = kGuardElements;
  if (!arguments_.in_place) {
    recv.start += send.extent + kGuardElements;
  } else if (send.counts.size() == 1 && recv.counts.size() > 1) {
    send.start += recv.offsets[rank];
  } else if (recv.counts.size() == 1 && send.counts.size() > 1) {
    recv.start += send.offsets[rank];
  }
  const size_t end = std::max(send.start + send.extent, recv.start + recv.extent);
  memory = random.bytes((end + kGuardElements) * width_);
  if (has(arguments_.operation, kReduces)) {
    const Bytes inputs =
        arguments_.rounding
            ? rounding_elements(random, arguments_.dtype, send.extent)
            : orderless_elements(random, arguments_.dtype, arguments_.op, send.extent);
    std::ranges::copy(inputs, &memory[send.start * width_]);
  }
  expected = memory;
}

size_t Collective::byte_of(const Buffer& buffer, size_t block) const {
  return (buffer.start + buffer.offsets[block]) * width_;
}

Bytes Collective::contribution(int from, int to) const {
  const Member& sender = members_[from];
  const size_t block = to % sender.send.counts.size();
  const uint8_t* first = &sender.memory[byte_of(sender.send, block)];
  return {first, first + sender.send.counts[block] * width_};
}

void Collective::predict(int rank) {
  const Operation operation = arguments_.operation;
  Member& member = members_[rank];
  for (int block = 0; block < std::ssize(member.recv.counts); ++block) {
    Bytes result;
    if (has(operation, kReduces)) {
      std::vector<Bytes> inputs(operation == Operation::scan ? rank + 1 : members_.size());
      for (int from = 0; from < std::ssize(inputs); ++from) inputs[from] = contribution(from, rank);
      result = arguments_.created != nullptr ? arguments_.created->reference(inputs)
                                             : left_fold(arguments_.dtype, arguments_.op, inputs);
    } else {
      result = contribution(has(operation, kRootSends) ? arguments_.root : block, rank);
    }
    std::ranges::copy(result, &member.expected[byte_of(member.recv, block)]);
  }
}

convoke_status Collective::issue(convoke_comm* comm, const convoke_options* given) {
  const int rank = convoke_comm_rank(comm);
  convoke_options adjusted = CONVOKE_OPTIONS_INIT;
  if (given != nullptr) adjusted = *given;
  adjusted.flags |= arguments_.flags;
  if (!arguments_.algorithm.empty()) adjusted.algorithm = arguments_.algorithm.c_str();
  const bool plain = arguments_.flags == 0 && arguments_.algorithm.empty();
  const convoke_options* options = plain ? given : &adjusted;

  Member& member = members_.at(rank);
  const auto address = [&](const Buffer& buffer) {
    return buffer.extent == 0 ? nullptr : &member.memory[buffer.start * width_];
  };
  const auto offsets = [](const Buffer& b) {
    return Lent(b.packed ? std::vector<size_t>() : b.offsets);
  };
  const Buffer& out = member.send;
  const Buffer& in = member.recv;
  const void* send = address(out);
  void* recv = address(in);
  const size_t count = arguments_.count;
  const convoke_dtype dtype = arguments_.dtype;
  const convoke_op op = arguments_.created ? arguments_.created->id_at_rank[rank] : arguments_.op;
  const int root = arguments_.root;

  switch (arguments_.operation) {
    case Operation::barrier:
      return convoke_barrier(comm, options);
    case Operation::broadcast:
      return convoke_broadcast(comm, recv, count, dtype, root, options);
    case Operation::allreduce:
      return convoke_allreduce(comm, send, recv, count, dtype, op, options);
    case Operation::reduce:
      return convoke_reduce(comm, send, recv, count, dtype, op, root, options);
    case Operation::scan:
      return convoke_scan(comm, send, recv, count, dtype, op, options);
    case Operation::reduce_scatter:
      return convoke_reduce_scatter(comm, send, recv, count, dtype, op, options);
    case Operation::reduce_scatterv:
      return convoke_reduce_scatterv(comm, send, Lent(out.counts), offsets(out), recv, dtype, op,
                                     options);
    case Operation::allgather:
      return convoke_allgather(comm, send, recv, count, dtype, options);
    case Operation::allgatherv:
      return convoke_allgatherv(comm, send, recv, Lent(in.counts), offsets(in), dtype, options);
    case Operation::gather:
      return convoke_gather(comm, send, recv, count, dtype, root, options);
    case Operation::gatherv:
      return convoke_gatherv(comm, send, out.extent, recv, Lent(in.counts), offsets(in), dtype,
                             root, options);
    case Operation::scatter:
      return convoke_scatter(comm, send, recv, count, dtype, root, options);
    case Operation::scatterv:
      return convoke_scatterv(comm, send, Lent(out.counts), offsets(out), recv, in.extent, dtype,
                              root, options);
    case Operation::alltoall:
      return convoke_alltoall(comm, send, recv, count, dtype, options);
    case Operation::alltoallv:
      return convoke_alltoallv(comm, send, Lent(out.counts), offsets(out), recv, Lent(in.counts),
                               offsets(in), dtype, options);
    default:
      throw std::invalid_argument("not a collective");
  }
}

void Collective::verify(int rank) const {
  const auto& [send, recv, memory, expected] = members_[rank];
  if (memory == expected) return;
  const auto [found, wanted] = std::ranges::mismatch(memory, expected);
  throw std::runtime_error(
      text("{}: rank {} has byte {:#x} for {:#x} in element {}; send is at {} and recv at {}",
           describe(), rank, *found, *wanted, (found - memory.begin()) / width_, send.start,
           recv.start));
}

void Collective::run(Ranks& ranks) {
  const auto results = ranks.attempt(
      [&](int rank, const convoke_options* options) { return issue(ranks[rank], options); });
  for (const Result& result : results) {
    expect(result.status == CONVOKE_OK, describe() + ": " + result.message);
  }
  for (int rank = 0; rank < ranks.size(); ++rank) verify(rank);
}

std::string Collective::describe() const {
  return text(
      "{} on {} ranks (count {}, type {}, operator {}, root {}, {}, flags {}, algorithm '{}')",
      name_of(arguments_.operation), members_.size(), arguments_.count,
      static_cast<int>(arguments_.dtype), arguments_.op, arguments_.root,
      arguments_.in_place ? "in place" : "out of place", arguments_.flags, arguments_.algorithm);
}

}  // namespace convoke::test
