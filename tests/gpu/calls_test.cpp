// Calls on a GPU's memory, between ranks in one process. collectives.sh covers every operation.
#include <deque>

#include "support.hpp"

namespace convoke::test {
namespace {

constexpr convoke_memory kKinds[] = {CONVOKE_MEMORY_HOST, CONVOKE_MEMORY_PINNED,
                                     CONVOKE_MEMORY_DEVICE, CONVOKE_MEMORY_MANAGED};

// It does not commute.
convoke_status add_tenfold(void*, const void* left, const void* right, void* out, size_t count,
                           convoke_dtype) {
  for (size_t i = 0; i < count; ++i) {
    static_cast<int32_t*>(out)[i] =
        10 * static_cast<const int32_t*>(left)[i] + static_cast<const int32_t*>(right)[i];
  }
  return CONVOKE_OK;
}

}  // namespace

TEST_CASE("the library allocates each kind of memory, and tells them apart") {
  use_gpu();
  for (const convoke_memory kind : kKinds) {
    void* buffer = nullptr;
    ok(convoke_buffer_allocate(kind, 4000, &buffer));
    convoke_memory found = {};
    ok(convoke_buffer_memory(static_cast<char*>(buffer) + 3999, &found));
    CHECK(found == kind);

    Numbers contents(1000, 1);
    ok(cuMemcpy(reinterpret_cast<CUdeviceptr>(contents.data()),
                reinterpret_cast<CUdeviceptr>(buffer), 4000));
    CHECK(contents == Numbers(1000));
    convoke_registration* registration = nullptr;
    ok(convoke_buffer_register(buffer, 4000, &registration));
    ok(convoke_buffer_deregister(registration));
    ok(convoke_buffer_free(buffer));
    check_invalid(convoke_buffer_free(buffer), "has been freed");
  }
}

TEST_CASE("a rank's two buffers may be of different kinds") {
  use_gpu();
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(2, {{"transports", transport}});
  for (const convoke_memory send_kind : kKinds) {
    for (const convoke_memory recv_kind : kKinds) {
      CAPTURE(send_kind, recv_kind);
      const Memory send[] = {Memory(ramp(kFew, 1), send_kind), Memory(ramp(kFew, 5, 2))};
      const Memory recv[] = {Memory(Numbers(kFew), recv_kind), Memory(Numbers(kFew))};
      ranks.succeed([&](int rank, const convoke_options* options) {
        return convoke_allreduce(ranks[rank], send[rank].data(), recv[rank].data(), kFew,
                                 CONVOKE_INT32, CONVOKE_SUM, options);
      });
      for (const Memory& result : recv) CHECK((result.read() == ramp(kFew, 6, 3)));
    }
  }
}

TEST_CASE("ranks in one process read each other's GPU memory in place, and say so") {
  use_gpu();
  const int second_gpu = GENERATE(0, 1) % gpu_count();
  Ranks ranks(2);
  constexpr size_t kCount = 9'000'001;  // two wide tiles for each rank
  const Memory first(ramp(kCount, 1));
  use_gpu(second_gpu);
  const Memory second(ramp(kCount, 5, 2));
  const auto add = [&](size_t count) {
    ranks.succeed([&](int rank, const convoke_options* options) {
      return sum(ranks[rank], rank == 0 ? first : second, count, options);
    });
  };
  int reachable = 1;
  if (second_gpu != 0) ok(cuDeviceCanAccessPeer(&reachable, 0, second_gpu));

  Log log;
  CHECK(path_to(ranks[0], 1) == CONVOKE_GPU_PATH_NONE);
  add(kCount);
  CHECK(path_to(ranks[0], 1) == (reachable ? CONVOKE_GPU_PATH_IPC : CONVOKE_GPU_PATH_STAGED));
  const Numbers expected = ramp(kCount, 6, 3);
  CHECK((first.read() == expected && second.read() == expected));
  add(kFew);
  CHECK(path_to(ranks[1], 0) == CONVOKE_GPU_PATH_STAGED);
  const std::string lines = log.stop();
  if (reachable) {
    CHECK_THAT(lines, contains("rank 0 reaches rank 1 in place"));
    CHECK_THAT(lines, contains("pinned host memory, since IPC is for large calls"));
  }
}

TEST_CASE("ranks that leave their GPUs alone seldom vote on tiles, and can still turn to them") {
  use_gpu();
  Ranks ranks(2);
  const auto add = [&](convoke_memory kind, int calls) {
    const Memory buffers[] = {Memory(Numbers(kMany), kind), Memory(Numbers(kMany), kind)};
    Log log(CONVOKE_LOG_DEBUG);
    for (int call = 0; call < calls; ++call) {
      ranks.succeed([&](int rank, const convoke_options* options) {
        return sum(ranks[rank], buffers[rank], kMany, options);
      });
    }
    const std::string lines = log.stop();
    int votes = 0;
    for (size_t at = 0; (at = lines.find("rank 0 votes", at)) != std::string::npos; ++at) ++votes;
    return votes;
  };
  add(CONVOKE_MEMORY_HOST, 40);
  CHECK(add(CONVOKE_MEMORY_HOST, 60) == 4);
  add(CONVOKE_MEMORY_DEVICE, 26);
  CHECK(path_to(ranks[0], 1) == CONVOKE_GPU_PATH_IPC);
  CHECK(add(CONVOKE_MEMORY_DEVICE, 5) == 5);
}

TEST_CASE("exact mode gives the CPU's bits, wherever the buffers are") {
  use_gpu();
  Ranks ranks(3, {{"exact", "1"}});
  Random random(3);
  const auto dtype = GENERATE(CONVOKE_BFLOAT16, CONVOKE_FLOAT32, CONVOKE_FLOAT8_E4M3);
  std::vector<Bytes> inputs;
  std::deque<Memory> buffers;
  for (int rank = 0; rank < 3; ++rank) {
    buffers.emplace_back(inputs.emplace_back(rounding_elements(random, dtype, 3001)),
                         rank == 1 ? CONVOKE_MEMORY_HOST : CONVOKE_MEMORY_DEVICE);
  }
  ranks.succeed([&](int rank, const convoke_options* options) {
    uint8_t* data = buffers[rank].data();
    return convoke_allreduce(ranks[rank], data, data, 3001, dtype, CONVOKE_AVG, options);
  });
  const Bytes expected = left_fold(dtype, CONVOKE_AVG, inputs);
  for (const Memory& result : buffers) CHECK((result.read<uint8_t>() == expected));
}

TEST_CASE("a user's operator is served on the host") {
  use_gpu();
  Ranks ranks(2);
  const size_t count = GENERATE(kFew, kMany);
  const Memory buffers[] = {Memory(ramp(count, 1)), Memory(ramp(count, 5, 2))};
  ranks.succeed([&](int rank, const convoke_options* options) {
    convoke_op op = 0;
    ok(convoke_op_create(ranks[rank], add_tenfold, nullptr, 0, &op));
    uint8_t* data = buffers[rank].data();
    return convoke_allreduce(ranks[rank], data, data, count, CONVOKE_INT32, op, options);
  });
  for (const Memory& result : buffers) CHECK((result.read() == ramp(count, 15, 12)));
}

TEST_CASE("a factor on the GPU is read as each call starts") {
  use_gpu();
  Ranks ranks(2);
  const size_t count = GENERATE(kFew, kMany);
  const auto second_kind = GENERATE(CONVOKE_MEMORY_DEVICE, CONVOKE_MEMORY_HOST);
  const Memory factor(Numbers{0});
  convoke_op ops[2];
  for (const int rank : {0, 1}) {
    ok(convoke_op_create_prescaled_sum(ranks[rank], factor.data(), CONVOKE_INT32, &ops[rank]));
  }
  Stream stream;
  stream.fill(factor, 3, 1);
  ok(cuStreamSynchronize(stream));

  const Memory buffers[] = {Memory(ramp(count, 1)), Memory(ramp(count, 5, 2), second_kind)};
  ranks.succeed([&](int rank, const convoke_options* options) {
    uint8_t* data = buffers[rank].data();
    return convoke_allreduce(ranks[rank], data, data, count, CONVOKE_INT32, ops[rank], options);
  });
  for (const Memory& result : buffers) CHECK((result.read() == ramp(count, 18, 9)));
}

TEST_CASE("a bad pointer is refused") {
  use_gpu();
  Ranks ranks(1);
  const Memory memory(Numbers(1 << 19));
  check_invalid(sum(ranks[0], memory, (1 << 19) + 1, nullptr), "runs past its GPU allocation");
  check_invalid(convoke_send(ranks[0], memory.data() + 4, 1 << 19, CONVOKE_INT32, 0, 0, nullptr),
                "it needs 2097152 bytes, and 2097148 are left");

  void* freed = Memory(Numbers(1 << 20)).data();
  check_invalid(convoke_broadcast(ranks[0], freed, 1, CONVOKE_INT32, 0, nullptr),
                "has it been freed?");
  convoke_registration* registration = nullptr;
  check_invalid(convoke_buffer_register(freed, 4, &registration), "has it been freed?");
  ranks.prove_usable();
}

TEST_CASE("a rank keeps to one GPU", "[two_gpus]") {
  use_gpu(1);
  const Memory far(Numbers(1));
  const Stream far_stream;
  use_gpu(0);
  const Memory near(Numbers(1));
  Ranks ranks(1);

  const convoke_options options = far_stream.options();
  check_invalid(sum(ranks[0], near, 1, &options),
                "the stream is on GPU 1, but the send buffer is on GPU 0");
  check_invalid(
      convoke_allreduce(ranks[0], near.data(), far.data(), 1, CONVOKE_INT32, CONVOKE_SUM, nullptr),
      "the send buffer is on GPU 0, but the recv buffer is on GPU 1");
  ok(sum(ranks[0], near, 1, nullptr));
  check_invalid(sum(ranks[0], far, 1, nullptr), "its earlier calls used GPU 0");
}

}  // namespace convoke::test
