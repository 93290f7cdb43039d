#include <array>
#include <atomic>
#include <future>
#include <map>
#include <thread>

#include "convoke.hpp"
#include "support/catch.hpp"

namespace {

using namespace std::chrono_literals;
using namespace convoke;
using Ints = std::vector<int>;
using Sizes = std::vector<size_t>;

static_assert(kDtype<long long> == CONVOKE_INT64 && kDtype<uint16_t> == CONVOKE_UINT16);
static_assert(kDtype<signed char> == CONVOKE_INT8 && kDtype<bool> == CONVOKE_BOOL);
static_assert(kDtype<BFloat16> == CONVOKE_BFLOAT16 && !Element<std::string>);
static_assert(std::is_convertible_v<std::span<const float>, Input>);
static_assert(!std::is_convertible_v<const Ints&, Output>, "it could not be written");
static_assert(!std::is_convertible_v<Ints, Input>, "an asynchronous call would outlive it");

class MapStore : public KeyValueStore {
 public:
  void set(const std::string& key, std::string_view value) override {
    const std::lock_guard lock(mutex_);
    values_[key] = value;
  }
  std::optional<std::string> get(const std::string& key, std::chrono::milliseconds) override {
    const std::lock_guard lock(mutex_);
    const auto found = values_.find(key);
    return found == values_.end() ? std::nullopt : std::optional(found->second);
  }
  void remove(const std::string& key) override {
    const std::lock_guard lock(mutex_);
    values_.erase(key);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> values_;
};

// Two ranks, which one thread drives through asynchronous calls.
struct Pair {
  Pair() {
    on_both([&](Communicator& comm, int rank, const Options& options) {
      comm = Communicator::create(config(rank, 2, options.request));
    });
  }

  Config config(int rank, int size, Request* request) const {
    return {rank, size, &store, {{"interfaces", "lo"}, {"timeout", "120s"}}, request};
  }

  void on_both(const std::function<void(Communicator&, int, const Options&)>& call) {
    std::array<Request, 2> requests;
    for (const int rank : {0, 1}) call(comms[rank], rank, {.request = &requests[rank]});
    for (Request& request : requests) request.wait();
  }

  // Each rank's `recv`, of the given length, after a call on {1, 2, 3, 4} and {10, 20, 30, 40}.
  std::vector<Ints> results(std::array<size_t, 2> send_counts, std::array<size_t, 2> recv_counts,
                            const auto& call) {
    const std::vector<Ints> inputs{{1, 2, 3, 4}, {10, 20, 30, 40}};
    std::vector<Ints> outputs{Ints(recv_counts[0]), Ints(recv_counts[1])};
    on_both([&](Communicator& comm, int rank, const Options& options) {
      call(comm, std::span(inputs[rank]).first(send_counts[rank]), outputs[rank], options);
    });
    return outputs;
  }

  Store store{std::make_shared<MapStore>()};
  std::array<Communicator, 2> comms;
};

Error error_from(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error;
  }
  return {CONVOKE_OK, "nothing was thrown"};
}

#define CALL(...) \
  [&](Communicator& comm, Input send, Output recv, const Options& options) { __VA_ARGS__; }

using Both = std::vector<Ints>;

TEST_CASE_METHOD(Pair, "even collectives take their counts from the buffers") {
  CHECK(results({2, 2}, {2, 2}, CALL(comm.allreduce(send, recv, CONVOKE_SUM, options))) ==
        Both{{11, 22}, {11, 22}});
  CHECK(results({2, 2}, {0, 2}, CALL(comm.reduce(send, recv, CONVOKE_PROD, 1, options))) ==
        Both{{}, {10, 40}});
  CHECK(results({1, 1}, {1, 1}, CALL(comm.scan(send, recv, CONVOKE_SUM, options))) ==
        Both{{1}, {11}});
  CHECK(results({4, 4}, {2, 2}, CALL(comm.reduce_scatter(send, recv, CONVOKE_SUM, options))) ==
        Both{{11, 22}, {33, 44}});
  CHECK(results({1, 1}, {2, 2}, CALL(comm.allgather(send, recv, options))) ==
        Both{{1, 10}, {1, 10}});
  CHECK(results({2, 2}, {4, 0}, CALL(comm.gather(send, recv, 0, options))) ==
        Both{{1, 2, 10, 20}, {}});
  CHECK(results({0, 4}, {2, 2}, CALL(comm.scatter(send, recv, 1, options))) ==
        Both{{10, 20}, {30, 40}});
  CHECK(results({4, 4}, {4, 4}, CALL(comm.alltoall(send, recv, options))) ==
        Both{{1, 2, 10, 20}, {3, 4, 30, 40}});

  std::array<std::array<double, 1>, 2> values{{{1.5}, {2.5}}};
  on_both([&](auto& comm, int rank, auto options) { comm.broadcast(values[rank], 1, options); });
  on_both([&](auto& comm, int, auto options) { comm.barrier(options); });
  CHECK(values[0][0] == 2.5);
}

TEST_CASE_METHOD(Pair, "uneven collectives take blocks") {
  const Sizes counts{1, 2};
  const Sizes offsets{3, 0};
  const Blocks packed{counts};
  const Blocks spread{counts, offsets};
  CHECK(results({4, 4}, {1, 2},
                CALL(comm.reduce_scatterv(send, spread, recv, CONVOKE_SUM, options))) ==
        Both{{44}, {11, 22}});
  CHECK(results({1, 2}, {3, 3}, CALL(comm.allgatherv(send, recv, packed, options))) ==
        Both{{1, 10, 20}, {1, 10, 20}});
  CHECK(results({1, 2}, {4, 0}, CALL(comm.gatherv(send, recv, spread, 0, options))) ==
        Both{{10, 20, 0, 1}, {}});
  CHECK(results({4, 0}, {1, 2}, CALL(comm.scatterv(send, spread, recv, 0, options))) ==
        Both{{4}, {1, 2}});
  const std::vector<Sizes> received{{1, 1}, {2, 2}};
  CHECK(results({4, 4}, {2, 4},
                CALL(comm.alltoallv(send, spread, recv, {received[comm.rank()]}, options))) ==
        Both{{4, 40}, {1, 2, 10, 20}});
}

TEST_CASE_METHOD(Pair, "buffers that do not fit are refused, and the call takes its turn") {
  Ints two(2);
  Ints three(3);
  std::vector<float> floats(2);
  const Sizes counts{1, 2};
  const auto refusal = [&](const std::function<void(Communicator&)>& call) {
    auto other = std::async(std::launch::async, error_from, [&] { call(comms[1]); });
    const Error error = error_from([&] { call(comms[0]); });
    CHECK(other.get().status() == CONVOKE_ERROR_INVALID_ARGUMENT);
    return std::string(error.what());
  };
  CHECK_THAT(refusal([&](auto& comm) { comm.allgather(two, three); }),
             contains("3 elements, not 4"));
  CHECK_THAT(refusal([&](auto& comm) { comm.scan(two, floats, CONVOKE_SUM); }), contains("type"));
  CHECK_THAT(refusal([&](auto& comm) { comm.alltoall(three, three); }), contains("divide"));
  CHECK_THAT(refusal([&](auto& comm) { comm.allgatherv(two, two, {counts}); }),
             contains("block 1"));
  CHECK_THAT(refusal([&](auto& comm) { comm.allgatherv(two, two, {}); }), contains("one count"));
  on_both([](auto& comm, int, auto options) { comm.barrier(options); });

  // Rank 0's next call must not be taken for the one that it refused.
  Ints other(2);
  Request refused_by_peer;
  Request next;
  comms[1].allreduce(other, other, CONVOKE_SUM, {.request = &refused_by_peer});
  error_from([&] { comms[0].allreduce(two, three, CONVOKE_SUM, {.request = &next}); });
  error_from([&] { comms[0].allreduce(two, two, CONVOKE_SUM, {.request = &next}); });
  CHECK(error_from([&] { refused_by_peer.wait(); }).status() == CONVOKE_ERROR_MISMATCH);
}

TEST_CASE_METHOD(Pair, "a request can be tested, waited for and given a callback") {
  Ints inbox(4);
  const Ints message{7, 8};
  convoke_envelope envelope{};
  const auto ended = std::make_shared<std::promise<convoke_status>>();
  Request request;
  comms[1].recv(inbox, CONVOKE_ANY_SOURCE, CONVOKE_ANY_TAG, envelope, {.request = &request});
  request.on_completion([ended](convoke_status status) { ended->set_value(status); });
  CHECK_FALSE(request.test());
  CHECK_FALSE(request.wait_for(1ms));

  comms[0].send(message, 1, 5);
  CHECK(ended->get_future().get() == CONVOKE_OK);
  CHECK(request.test());
  CHECK(inbox == Ints{7, 8, 0, 0});
  CHECK((envelope.source == 0 && envelope.tag == 5 && envelope.count == 2));
  CHECK(comms[0].counter(CONVOKE_COUNTER_SENDS) == 1);
  CHECK(comms[0].peer_info(1).transport == CONVOKE_TRANSPORT_SHM);
}

TEST_CASE_METHOD(Pair, "a request that goes out of scope waits for its call") {
  Ints inbox(1);
  const Ints message{7};
  std::future<void> sender;
  {
    Request request;
    comms[1].recv(inbox, 0, 0, {.request = &request});
    sender = std::async(std::launch::async, [&] { comms[0].send(message, 1, 0); });
  }
  CHECK(inbox == message);
}

TEST_CASE_METHOD(Pair, "errors carry the status and the ranks at fault") {
  CHECK_FALSE(comms[0].failure());
  Request pending;
  comms[0].barrier({.request = &pending});
  comms[1].abort();
  for (const Error& error : {error_from([&] { pending.wait(); }),
                             error_from([&] { comms[0].barrier(); }), comms[0].failure().value()}) {
    CHECK(error.status() == CONVOKE_ERROR_ABORTED);
    CHECK(error.ranks_at_fault() == Ints{1});
    CHECK_THAT(error.what(), contains("rank 1"));
  }
}

TEST_CASE_METHOD(Pair, "options reach the library") {
  CHECK_THAT(error_from([&] { comms[0].barrier({.algorithm = "guess"}); }).what(),
             contains("guess"));
  Pair fresh;
  CHECK(error_from([&] { fresh.comms[0].barrier({.timeout = 20ms}); }).status() ==
        CONVOKE_ERROR_TIMEOUT);
}

TEST_CASE_METHOD(Pair, "operators are made from callables and factors") {
  std::vector<Operator> digits;
  std::vector<Operator> scaled;
  for (Communicator& comm : comms) {
    digits.push_back(comm.make_operator<int>([](int a, int b) { return 100 * a + b; }, false));
    scaled.push_back(comm.make_prescaled_sum(2 + comm.rank()));
  }
  CHECK(results({1, 1}, {1, 1}, CALL(comm.allreduce(send, recv, digits[comm.rank()], options))) ==
        Both{{110}, {110}});
  CHECK(results({1, 1}, {1, 1}, CALL(comm.allreduce(send, recv, scaled[comm.rank()], options))) ==
        Both{{32}, {32}});
}

TEST_CASE_METHOD(Pair, "groups are split, chosen, grown and shrunk") {
  std::array<Communicator, 3> next;
  on_both([&](auto& comm, int rank, auto options) { next[rank] = comm.split(0, -rank, options); });
  CHECK(next[0].rank() == 1);

  const Ints only_rank_1{1};
  CHECK(comms[1].subgroup(only_rank_1).size() == 1);

  Request arrival;
  next[2] = Communicator::create(config(2, 3, &arrival));
  on_both([&](auto& comm, int rank, auto options) { next[rank] = comm.grow(3, &store, options); });
  arrival.wait();
  CHECK(next[0].size() == 3);

  std::array<int, 2> answers = {1, 0};
  on_both([&](auto& comm, int rank, auto options) { comm.agree(answers[rank], options); });
  CHECK(answers == std::array{0, 0});
  CHECK(comms[0].subgroup(Ints{0}).agree(true));

  const Ints newcomer{2};
  on_both([&](auto& comm, int rank, auto options) { comm = next[rank].shrink(newcomer, options); });
  CHECK(comms[1].size() == 2);
}

TEST_CASE("a buffer can be allocated and registered") {
  Buffer<float> buffer(1000);
  const Registration registration(buffer);
  CHECK(memory_of(buffer.data()) == CONVOKE_MEMORY_HOST);
  buffer[999] = 2;
  Communicator alone = Communicator::create({.rank = 0, .size = 1});
  alone.allreduce(buffer, buffer, CONVOKE_SUM);
  CHECK((buffer.size() == 1000 && buffer[0] == 0 && buffer[999] == 2));
  CHECK_FALSE(alone.split(CONVOKE_NO_COLOR, 0));
}

TEST_CASE("a topology starts at the machine") {
  const Topology topology;
  CHECK(topology[0].kind == CONVOKE_PART_MACHINE);
  CHECK(topology.distance(0, 0) == CONVOKE_DISTANCE_SELF);
  CHECK(error_from([&] { topology[topology.size()]; }).status() == CONVOKE_ERROR_INVALID_ARGUMENT);
}

TEST_CASE("ranks meet by a ticket") {
  const Store store(issue_ticket());
  std::array<Request, 2> requests;
  std::array<Communicator, 2> comms;
  for (const int rank : {0, 1}) {
    comms[rank] = Communicator::create({rank, 2, &store, {{"interfaces", "lo"}}, &requests[rank]});
  }
  for (Request& request : requests) request.wait();
  CHECK(comms[1].size() == 2);
}

TEST_CASE("a store whose remove does nothing can be used again") {
  struct KeepingStore : MapStore {
    void remove(const std::string&) override {}
  };
  const Store store(std::make_shared<KeepingStore>());
  for (int round = 0; round < 3; ++round) {
    std::array<Request, 2> requests;
    std::array<Communicator, 2> comms;
    for (const int rank : {1, 0}) {
      comms[rank] = Communicator::create(
          {rank, 2, &store, {{"interfaces", "lo"}, {"timeout", "20s"}}, &requests[rank]});
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    for (Request& request : requests) request.wait();
    CHECK(comms[0].size() == 2);
  }
}

TEST_CASE("a bad store is an error") {
  CHECK_THAT(error_from([] { Store("pigeon://loft"); }).what(), contains("pigeon"));

  struct BrokenStore : MapStore {
    void set(const std::string&, std::string_view) override { throw std::runtime_error("full"); }
  };
  const Store store(std::make_shared<BrokenStore>());
  const Config config{.rank = 0, .size = 2, .store = &store, .settings = {{"interfaces", "lo"}}};
  CHECK(error_from([&] { Communicator::create(config); }).status() == CONVOKE_ERROR_SYSTEM);
}

TEST_CASE("the log reaches a callback") {
  std::atomic<int> lines = 0;
  set_log_callback([&](convoke_log_level, std::string_view) { ++lines; }, CONVOKE_LOG_DEBUG);
  Pair().on_both([](auto& comm, int, auto options) { comm.barrier(options); });
  set_log_callback({});
  CHECK(lines > 0);
}

}  // namespace
