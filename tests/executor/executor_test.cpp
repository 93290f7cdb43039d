// The real executor runs every algorithm in many tiny tiles, over channels that delay and fragment.
#include "executor/executor.hpp"

#include <cstdlib>
#include <deque>
#include <numeric>

#include "algorithms/layouts.hpp"
#include "communicator/arguments.hpp"
#include "communicator/operators.hpp"
#include "executor/unruly_channel.hpp"
#include "memory/regions.hpp"
#include "os/shared_memory.hpp"
#include "support/catch.hpp"

namespace convoke::test {
namespace {

using enum Operation;
using Values = std::vector<uint32_t>;

constexpr uint32_t kUnwritten = 0xabababab;

uint32_t value_of(int rank, int block, size_t index) {
  return static_cast<uint32_t>(mix(mix(rank, block), index));
}

bool is_one_of(Operation operation, std::initializer_list<Operation> operations) {
  return std::ranges::find(operations, operation) != operations.end();
}

// A call, and what it means.
struct Case {
  bool sends_blocks() const {
    return is_one_of(operation,
                     {reduce_scatter, reduce_scatterv, scatter, scatterv, alltoall, alltoallv});
  }
  bool receives_blocks() const {
    return is_one_of(operation, {allgather, allgatherv, gather, gatherv, alltoall, alltoallv});
  }
  bool has_input(int rank) const {
    return rank == root || !is_one_of(operation, {scatter, scatterv});
  }
  bool has_output(int rank) const {
    return rank == root || !is_one_of(operation, {reduce, gather, gatherv});
  }

  // The elements that go from one rank to another.
  size_t length(int from, int to) const {
    const bool by_sender = is_one_of(operation, {allgatherv, gatherv, alltoallv});
    const bool by_receiver = is_one_of(operation, {reduce_scatterv, scatterv, alltoallv});
    if (!by_sender && !by_receiver) return count;
    const uint64_t luck = mix(mix(count, by_sender ? from : 0), by_receiver ? to : 0);
    return luck % 4 == 0 ? 0 : luck % (count + 1);
  }

  uint32_t factor(int rank) const { return scaled ? 2 * rank + 3 : 1; }

  Values input(int rank) const {
    Values values;
    for (int to = 0; to < (sends_blocks() ? size : 1); ++to) {
      for (size_t i = 0; i < length(rank, to); ++i) values.push_back(value_of(rank, to, i));
    }
    return values;
  }

  Values output(int rank) const {
    const int block = sends_blocks() ? rank : 0;
    Values values(reduces(operation) ? length(0, rank) : 0);
    for (int from = 0; from < (operation == scan ? rank + 1 : size); ++from) {
      if (!reduces(operation) && !receives_blocks() && from != root) continue;
      for (size_t i = 0; i < length(from, rank); ++i) {
        if (reduces(operation)) {
          values[i] += factor(from) * value_of(from, block, i);
        } else {
          values.push_back(value_of(from, block, i));
        }
      }
    }
    return values;
  }

  const Algorithm& algorithm;
  Operation operation;
  int size;
  int root;
  size_t count;
  bool scaled;
  bool shared = false;  // all ranks but one have memory that can be lent
};

struct Rank {
  Rank(int rank, const Shape& shape, const Tiling& tiling)
      : rank(rank),
        links(shape.size(), [](int) {}),
        plans(
            rank, shape.size(), [&tiling](const Algorithm&) { return tiling; }, &shape) {}

  void start(const Case& call, bool in_place, uint64_t signature) {
    std::vector<size_t> send_counts;
    std::vector<size_t> recv_counts;
    for (int peer = 0; peer < call.size; ++peer) {
      send_counts.push_back(call.length(rank, peer));
      recv_counts.push_back(call.length(peer, rank));
    }
    const auto before_mine = [&](const std::vector<size_t>& counts) {
      return std::accumulate(counts.begin(), counts.begin() + rank, size_t{0});
    };
    const Values input = call.has_input(rank) ? call.input(rank) : Values();
    const Values output = call.has_output(rank) ? call.output(rank) : Values();

    size_t send_at = 0;
    size_t recv_at = input.size();
    if (call.operation == broadcast ||
        (in_place && call.has_input(rank) && call.has_output(rank))) {
      send_at = call.receives_blocks() && !call.sends_blocks() ? before_mine(recv_counts) : 0;
      recv_at = call.sends_blocks() && !call.receives_blocks() ? before_mine(send_counts) : 0;
    }
    memory.assign(input.size() + output.size() + 1, kUnwritten);
    std::ranges::copy(input, memory.data() + send_at);
    expected = memory;
    std::ranges::copy(output, expected.data() + recv_at);
    registration.reset();
    if (call.shared && rank != 1) {
      registration.emplace(std::make_shared<Region>(std::as_writable_bytes(std::span(memory)),
                                                    std::nullopt, os::create_segment(1)));
    }

    Call description;
    binding = {};
    bind_collective({.operation = call.operation,
                     .send = {memory.data() + send_at, send_counts.data()},
                     .recv = {memory.data() + recv_at, recv_counts.data()},
                     .count = call.operation == scatterv ? recv_counts[0] : send_counts[0],
                     .dtype = CONVOKE_UINT32,
                     .root = call.root},
                    rank, call.size, description, binding);
    const uint32_t factor = call.factor(rank);
    reduction = {};
    operators.resolve(
        call.scaled ? operators.add_prescaled_sum(&factor, CONVOKE_UINT32) : CONVOKE_SUM,
        CONVOKE_UINT32, call.size, reduction);
    executor.start(plans.find({&call.algorithm, call.root, call.scaled}, binding), binding,
                   reduction, signature);
  }

  int rank;
  Links links;
  PlanCache plans;
  Executor executor{links};
  Operators operators;
  Binding binding;
  Reduction reduction;
  Values memory;
  Values expected;
  std::optional<Registration> registration;
};

struct Group {
  // Ranks on one host lend each other their payloads. The others post their receives.
  Group(const Layout& layout, uint32_t seed)
      : random(seed), shape(layout), wires(static_cast<size_t>(layout.size()) * layout.size()) {
    const int size = layout.size();
    for (int rank = 0; rank < size; ++rank) {
      Links& links = ranks.emplace_back(rank, shape, tiling).links;
      for (int peer = 0; peer < size; ++peer) {
        Wire& out = wires[rank * size + peer];
        Wire& in = wires[peer * size + rank];
        if (layout.host_of_rank[rank] == layout.host_of_rank[peer]) {
          links.attach(peer, std::make_unique<UnrulyZeroCopyChannel>(out, in, random));
        } else {
          links.attach(peer, std::make_unique<UnrulyChannel>(out, in, random));
        }
      }
    }
  }

  // From one block in a message to all of them, and from no window to one that holds the call.
  void change_tiling() {
    constexpr size_t kMessageBytes[] = {64, 64, 128, 200, 4096};
    constexpr size_t kLags[] = {1, 1, 2, 3, 100};
    tiling = {64, kMessageBytes[random() % 5], kLags[random() % 5]};
    for (Rank& rank : ranks) rank.plans.clear();
  }

  Sent sent_by(int rank) const {
    Sent all;
    for (const Wire& wire : std::span(wires).subspan(rank * ranks.size(), ranks.size())) {
      all = {all.messages + wire.sent.messages, all.bytes + wire.sent.bytes};
    }
    return all;
  }

  // One rank at a time gets a burst of turns, so that some run far ahead. False on a deadlock.
  bool run() {
    const auto finished = [](const Rank& rank) { return rank.executor.finished(); };
    for (int idle = 0; !std::ranges::all_of(ranks, finished); ++idle) {
      if (idle == 5000) return false;
      Executor& executor = ranks[random() % ranks.size()].executor;
      for (uint32_t turns = random() % 16; turns > 0 && !executor.finished(); --turns) {
        if (executor.advance()) idle = 0;
      }
    }
    return true;
  }

  std::mt19937 random;
  Shape shape;
  Tiling tiling{64, 64};
  std::vector<Wire> wires;
  std::deque<Rank> ranks;
};

TEST_CASE(
    "every algorithm gives the right result in many tiles, however its messages are delayed") {
  const Layout layout = GENERATE(hosts(1, 1), hosts(1, 2), hosts(2, 1), hosts(1, 3), hosts(4, 1),
                                 Layout{.host_of_rank = {0, 1, 0, 2, 0}}, hosts(3, 2), hosts(7, 1),
                                 in_sites(hosts(4, 2), 2), hosts(13, 1));
  const int size = layout.size();
  const int rounds = sample_size({.sanitized = 3, .usual = 8, .soak = 200});
  Group group(layout, size);
  for (const Algorithm& algorithm : all_algorithms()) {
    const Operation operation = algorithm.operation;
    for (int round = 0; round < rounds; ++round) {
      const bool rooted =
          is_one_of(operation, {broadcast, reduce, gather, gatherv, scatter, scatterv});
      const size_t longest =
          round % 4 == 0 ? 3 : (algorithm.schedule({0, size, 0, &group.shape}).parts() * 120);
      group.change_tiling();
      const Case call{.algorithm = algorithm,
                      .operation = operation,
                      .size = size,
                      .root = rooted ? static_cast<int>(group.random() % size) : 0,
                      .count = operation == barrier ? 0 : group.random() % longest,
                      .scaled = reduces(operation) && round % 3 == 2};
      CAPTURE(size, algorithm.name, name_of(operation), round, call.root, call.count,
              group.tiling.message_bytes, group.tiling.lag);
      const Sent before = group.sent_by(size - 1);
      for (Rank& rank : group.ranks) {
        rank.start(call, operation != alltoallv && (round % 2 == 1 || group.random() % 3 == 0),
                   round);
      }
      REQUIRE(group.run());
      for (const Rank& rank : group.ranks) REQUIRE(rank.memory == rank.expected);

      if (is_one_of(operation, {reduce_scatterv, allgatherv, gatherv, scatterv, alltoallv}))
        continue;
      const Schedule last = algorithm.schedule({size - 1, size, call.root, &group.shape});
      const Sent counted = count_sent(last, group.tiling, call.count * sizeof(uint32_t));
      CHECK(group.sent_by(size - 1).messages - before.messages == counted.messages);
      CHECK(group.sent_by(size - 1).bytes - before.bytes == counted.bytes);
    }
  }
}

TEST_CASE("every algorithm is right whichever of its tiles are answered in place") {
  const int size = GENERATE(2, 3, 4, 5);
  Group group(hosts(1, size), size);
  group.tiling.lag = GENERATE(1, 3);
  for (const Algorithm& algorithm : all_algorithms()) {
    const Operation operation = algorithm.operation;
    if (!is_one_of(operation, {allreduce, reduce, scan, reduce_scatter})) continue;
    const size_t least =
        algorithm.schedule({0, size, 0, &group.shape}).parts() * os::page_size() / 2;
    const Case call{.algorithm = algorithm,
                    .operation = operation,
                    .size = size,
                    .count = least + group.random() % 500,
                    .shared = true};
    CAPTURE(size, algorithm.name, name_of(operation), call.count);
    UnrulyZeroCopyChannel::claims = 0;
    for (Rank& rank : group.ranks) rank.start(call, true, 0);
    REQUIRE(group.run());
    for (const Rank& rank : group.ranks) REQUIRE(rank.memory == rank.expected);
    if (operation == allreduce && algorithm.name == "two_shot")
      CHECK(UnrulyZeroCopyChannel::claims > 0);
  }
}

TEST_CASE("a message of another call, or for a block of another length, is never used") {
  const bool same_call = GENERATE(false, true);
  Group group(GENERATE(hosts(1, 2), hosts(2, 1)), 1);
  const Algorithm& algorithm = *find_algorithm(broadcast, "one_shot");
  group.ranks[0].start({algorithm, broadcast, 2, 0, same_call ? 50U : 40U}, true, mix(1, 1));
  group.ranks[1].start({algorithm, broadcast, 2, 0, 40}, true, mix(1, same_call ? 1 : 2));
  const Values before = group.ranks[1].memory;
  try {
    group.run();
    FAIL("the message was accepted");
  } catch (const ForeignMessage& message) {
    CHECK(message.peer == 0);
    CHECK(message.expected_bytes == 160);
    CHECK(message.sent_bytes.value_or(0) == (same_call ? 200 : 0));
  }
  CHECK(group.ranks[1].memory == before);
}

}  // namespace
}  // namespace convoke::test
