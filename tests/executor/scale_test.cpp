// One rank of a very large job runs on the real executor. Its peers are imagined.
#include <memory>

#include "algorithms/layouts.hpp"
#include "communicator/arguments.hpp"
#include "communicator/operators.hpp"
#include "executor/executor.hpp"
#include "support/catch.hpp"

namespace convoke::test {
namespace {

using enum Operation;

struct Counts {
  Sent sent;
  uint64_t received = 0;
  uint64_t channel_calls = 0;
  size_t most_posted = 0;  // bytes, on one channel at one time
};

// Each message takes two tries, so that the executor's queues are used.
class ImaginedPeer final : public Channel {
 public:
  explicit ImaginedPeer(Counts& counts) : counts_(counts) {}

  size_t send(std::span<const Message> queue) override {
    ++counts_.channel_calls;
    if (!std::exchange(takes_send_, !takes_send_)) return 0;
    counts_.sent = {counts_.sent.messages + 1, counts_.sent.bytes + queue.front().header.size};
    return 1;
  }

  size_t receive(std::span<const Receive> queue) override {
    ++counts_.channel_calls;
    size_t posted = 0;
    for (const Receive& receive : queue) posted += receive.header.size;
    counts_.most_posted = std::max(counts_.most_posted, posted);
    if (!std::exchange(gives_message_, !gives_message_)) return 0;
    std::fill_n(queue.front().data, queue.front().header.size, std::byte{1});
    ++counts_.received;
    return 1;
  }

  const Header* peek() override { return nullptr; }
  bool closed(Check /*check*/) override { return false; }
  pollfd arm(Interest /*interest*/) override { return {-1, 0, 0}; }
  void disarm(short /*ready_events*/) override {}

 private:
  Counts& counts_;
  bool takes_send_ = false;
  bool gives_message_ = false;
};

struct LoneRank {
  // `bytes` are those of the larger buffer.
  LoneRank(const Layout& layout, int rank, Operation operation, size_t bytes,
           Duration round_trip = {})
      : table(layout, ""),
        plans(
            rank, layout.size(),
            [=, this](const Algorithm& chosen) { return table.model().tiling(chosen, round_trip); },
            &table.shape()),
        links(layout.size(),
              [this](int peer) { links.attach(peer, std::make_unique<ImaginedPeer>(counts)); }),
        memory(2 * bytes) {
    const bool is_whole = operation == allreduce || operation == broadcast;
    const size_t count = is_whole ? bytes : bytes / layout.size();
    Call call;
    bind_collective({.operation = operation,
                     .send = {memory.data()},
                     .recv = {memory.data() + (operation == broadcast ? 0 : bytes)},
                     .count = count,
                     .dtype = CONVOKE_UINT8},
                    rank, layout.size(), call, binding);
    Operators().resolve(CONVOKE_SUM, CONVOKE_UINT8, layout.size(), reduction);
    plan = &plans.find({&table.choose(operation, count, false)}, binding);

    Executor executor(links);
    for (executor.start(*plan, binding, reduction, 0); !executor.finished(); ++advances) {
      executor.advance();
      most_buffered = std::max(most_buffered, links.receive_buffers().bytes_in_use());
    }
    CHECK(counts.sent == count_sent(plan->schedule, plan->tiling, count));
  }

  DecisionTable table;
  PlanCache plans;
  Counts counts;
  Links links;
  std::vector<std::byte> memory;
  Binding binding;
  Reduction reduction;
  const Plan* plan = nullptr;
  uint64_t advances = 0;
  size_t most_buffered = 0;
};

TEST_CASE("the executor's work for each message does not grow with the ranks") {
  const Layout layout = GENERATE(hosts(8, 8), hosts(1024, 1), hosts(kSanitized ? 256 : 8192, 8));
  for (const Operation operation : {allreduce, reduce_scatter, allgather, broadcast}) {
    for (const size_t bytes : {size_t{8} * layout.size(), size_t{32} << 20}) {
      const LoneRank rank(layout, 1, operation, bytes);
      const uint64_t messages = rank.counts.sent.messages + rank.counts.received;
      CAPTURE(layout.size(), name_of(operation), bytes, messages);
      CHECK(messages > 0);
      CHECK(rank.counts.channel_calls <= 4 * messages);
      CHECK(rank.advances <= 4 * messages + 64);
    }
  }
}

TEST_CASE("receives are posted a window ahead, and few of them into buffers") {
  constexpr size_t kBytes = size_t{64} << 20;
  Layout layout = hosts(2, 1);
  layout.between_hosts.bits_per_second = 1'000'000'000;
  const auto far = std::chrono::milliseconds(80);
  constexpr size_t kRateTimesRoundTrip = 10'000'000;

  const size_t posted = LoneRank(layout, 1, broadcast, kBytes, far).counts.most_posted;
  CHECK(posted >= kRateTimesRoundTrip);
  CHECK(posted <= kRateTimesRoundTrip * 11 / 10);
  CHECK(LoneRank(layout, 1, broadcast, kBytes).counts.most_posted == 4 << 20);
  CHECK(LoneRank(layout, 1, allreduce, kBytes, far).most_buffered == 8 << 20);
}

}  // namespace
}  // namespace convoke::test
