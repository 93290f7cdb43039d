// What must end, and what must not break, when ranks leave and callbacks misbehave.
#include <atomic>
#include <stdexcept>
#include <thread>

#include "support.hpp"

namespace convoke::test {
namespace {

convoke_status start_receive(convoke_comm* comm, int source, int& value, Request& request) {
  return convoke_recv(comm, &value, 1, CONVOKE_INT32, source, 0, nullptr, &request.options);
}

void send_one(Ranks& ranks, int from, int to) {
  int value = 7;
  Request receive;
  ok(start_receive(ranks[to], from, value, receive));
  ok(convoke_send(ranks[from], &from, 1, CONVOKE_INT32, to, 0, nullptr));
  ok(receive.wait());
  expect(value == from, "a message changed on its way");
}

TEST_CASE("an operator of one communicator is refused by another") {
  Ranks parent(1);
  Ranks child = parent.subgroup({0});
  const int factor = 2;
  convoke_op parents = 0;
  convoke_op childs = 0;
  ok(convoke_op_create_prescaled_sum(parent[0], &factor, CONVOKE_INT32, &parents));
  ok(convoke_op_create_prescaled_sum(child[0], &factor, CONVOKE_INT32, &childs));
  int value = 1;
  check_invalid(convoke_allreduce(child[0], &value, &value, 1, CONVOKE_INT32, parents, nullptr),
                "operator");
}

TEST_CASE("an abort on any rank releases a grow") {
  const int aborter = GENERATE(0, 1);
  Ranks ranks(2);
  Ranks grown = Ranks::empty(1);
  Request grow;
  ok(convoke_comm_grow(ranks[0], 3, nullptr, &grow.options, &grown[0]));
  ok(convoke_comm_abort(ranks[aborter]));
  const Result result = grow.wait();
  CHECK(result.status == CONVOKE_ERROR_ABORTED);
  CHECK(result.ranks_at_fault == std::vector{aborter});
}

TEST_CASE("a receive from any source fails once every other rank has left") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(3, {{"transports", transport}});
  send_one(ranks, 1, 0);
  int value = 0;
  Request receive;
  ok(start_receive(ranks[0], CONVOKE_ANY_SOURCE, value, receive));
  ranks.destroy(1);
  CHECK(convoke_request_wait(receive.handle, 200) == CONVOKE_PENDING);
  ranks.destroy(2);
  CHECK(receive.wait().status == CONVOKE_ERROR_PEER_LOST);
}

TEST_CASE("a stream of other messages does not hide a rank that has left") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(2, {{"transports", transport}});
  send_one(ranks, 1, 0);
  int value = 0;
  Request receive;
  ok(start_receive(ranks[0], 1, value, receive));
  ranks.destroy(1);
  int streamed = 0;
  eventually([&] {
    for (int i = 0; i < 10000; ++i) {
      convoke_send(ranks[0], &i, 1, CONVOKE_INT32, 0, 1, nullptr);
      convoke_recv(ranks[0], &streamed, 1, CONVOKE_INT32, 0, 1, nullptr, nullptr);
    }
    return result_of(receive.handle).status != CONVOKE_PENDING;
  });
  CHECK(receive.wait().ranks_at_fault == std::vector{1});
}

TEST_CASE("a completion callback that throws harms no other call") {
  Ranks ranks(2);
  int value = 0;
  std::atomic<bool> called = false;
  Request receive;
  ok(start_receive(ranks[0], 1, value, receive));
  const auto callback = [](void* flag, convoke_status) {
    *static_cast<std::atomic<bool>*>(flag) = true;
    throw std::runtime_error("thrown by a test");
  };
  ok(convoke_request_on_completion(receive.handle, callback, &called));
  ok(convoke_send(ranks[1], &value, 0, CONVOKE_INT32, 0, 0, nullptr));
  eventually([&] { return called.load(); });
  CHECK_NOTHROW(send_one(ranks, 1, 0));
}

TEST_CASE("a callback that destroy runs can neither use the communicator nor destroy it again") {
  struct Context {
    convoke_comm* comm;
    convoke_status barrier = CONVOKE_OK;
  };
  Ranks ranks(2);
  Context context{ranks[0]};
  int value = 0;
  Request receive;
  ok(start_receive(ranks[0], 1, value, receive));
  const auto callback = [](void* pointer, convoke_status) {
    auto& context = *static_cast<Context*>(pointer);
    context.barrier = convoke_barrier(context.comm, nullptr);
    convoke_comm_destroy(context.comm);
  };
  ok(convoke_request_on_completion(receive.handle, callback, &context));
  ranks.destroy(0);
  CHECK(context.barrier == CONVOKE_ERROR_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace convoke::test
