// Every operation, type and operator, on three ranks.
#include <map>
#include <memory>

#include "support.hpp"

namespace {

constexpr int kRoot = 1;

// Rank r gives input(r) to `call`, which must leave expected(r), and the input as it was.
template <class T, class Input, class Call, class Expected>
void check(World& world, Input input, Call call, Expected expected) {
  std::map<int, Buffer<T>> in;
  std::map<int, Buffer<T>> out;
  world.together([&](Rank& self) {
    const int rank = self.rank;
    in.try_emplace(rank, input(rank), self.stream);
    out.try_emplace(rank, std::vector<T>(expected(rank).size()), self.stream);
    return call(self, in.at(rank).at(0), out.at(rank).at(0));
  });
  for (const Rank& self : world.ranks) {
    choose_gpu(self.gpu);
    EXPECT(out.at(self.rank).values() == expected(self.rank));
    EXPECT(in.at(self.rank).values() == input(self.rank));
  }
}

// Checks one call, in which element i of block b of rank r's input is value(r, b, i).
struct Blocks {
  static float value(int rank, int block, size_t i) {
    return static_cast<float>(100 * rank + 10 * block + i % 7 + 1);
  }
  static float sum(int block, size_t i) {
    return value(0, block, i) + value(1, block, i) + value(2, block, i);
  }

  template <class Element>
  std::vector<float> make(int blocks, Element element) const {
    std::vector<float> values(blocks * count);
    for (size_t i = 0; i < values.size(); ++i) values[i] = element(i / count, i % count);
    return values;
  }

  template <class Call, class Result>
  void expect(int result_blocks, Call call, Result result) const {
    check<float>(
        world, [&](int r) { return make(3, [=](int b, size_t i) { return value(r, b, i); }); },
        call,
        [&](int r) {
          return make(result_blocks, [=](int b, size_t i) { return result(r, b, i); });
        });
  }

  World& world;
  size_t count;
};

#define CALL(function, ...) \
  [&](Rank& self, float* in, float* out) { return function(__VA_ARGS__, self.comm, self.stream); }
#define CONFIGURED(function, ...)                                          \
  [&](Rank& self, float* in, float* out) {                                 \
    return function##Config(__VA_ARGS__, self.comm, self.stream, &config); \
  }
#define RESULT(expression) \
  []([[maybe_unused]] int r, [[maybe_unused]] int b, size_t i) -> float { return expression; }

void check_collectives(World& world, size_t n) {
  const Blocks blocks{world, n};
  const auto root_only = [](const Rank& self, float* p) {
    return self.rank == kRoot ? p : nullptr;
  };
  blocks.expect(3, CALL(ncclAllReduce, in, out, 3 * n, ncclFloat, ncclSum),
                RESULT(Blocks::sum(b, i)));
  blocks.expect(1, CALL(ncclReduce, in, root_only(self, out), n, ncclFloat, ncclSum, kRoot),
                RESULT(r == kRoot ? Blocks::sum(0, i) : 0));
  blocks.expect(1, CALL(ncclReduceScatter, in, out, n, ncclFloat, ncclSum),
                RESULT(Blocks::sum(r, i)));
  blocks.expect(1, CALL(ncclBroadcast, root_only(self, in), out, n, ncclFloat, kRoot),
                RESULT(Blocks::value(kRoot, 0, i)));
  blocks.expect(1, CALL(ncclBcast, self.rank == kRoot ? in : out, n, ncclFloat, kRoot),
                RESULT(r == kRoot ? 0 : Blocks::value(kRoot, 0, i)));
  blocks.expect(3, CALL(ncclAllGather, in, out, n, ncclFloat), RESULT(Blocks::value(b, 0, i)));
  blocks.expect(3, CALL(ncclAlltoAll, in, out, n, ncclFloat), RESULT(Blocks::value(b, r, i)));
  blocks.expect(3, CALL(ncclGather, in, root_only(self, out), n, ncclFloat, kRoot),
                RESULT(r == kRoot ? Blocks::value(b, 0, i) : 0));
  blocks.expect(1, CALL(ncclScatter, root_only(self, in), out, n, ncclFloat, kRoot),
                RESULT(Blocks::value(kRoot, r, i)));

  // The same again, with a config that asks for nothing that Convoke lacks.
  ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
  config.maxCTAs = 4;
  blocks.expect(3, CONFIGURED(ncclAllReduce, in, out, 3 * n, ncclFloat, ncclSum),
                RESULT(Blocks::sum(b, i)));
  blocks.expect(1, CONFIGURED(ncclReduce, in, out, n, ncclFloat, ncclSum, kRoot),
                RESULT(r == kRoot ? Blocks::sum(0, i) : 0));
  blocks.expect(1, CONFIGURED(ncclReduceScatter, in, out, n, ncclFloat, ncclSum),
                RESULT(Blocks::sum(r, i)));
  blocks.expect(1, CONFIGURED(ncclBroadcast, in, out, n, ncclFloat, kRoot),
                RESULT(Blocks::value(kRoot, 0, i)));
  blocks.expect(3, CONFIGURED(ncclAllGather, in, out, n, ncclFloat),
                RESULT(Blocks::value(b, 0, i)));
  blocks.expect(3, CONFIGURED(ncclAlltoAll, in, out, n, ncclFloat), RESULT(Blocks::value(b, r, i)));
  blocks.expect(3, CONFIGURED(ncclGather, in, out, n, ncclFloat, kRoot),
                RESULT(r == kRoot ? Blocks::value(b, 0, i) : 0));
  blocks.expect(1, CONFIGURED(ncclScatter, in, out, n, ncclFloat, kRoot),
                RESULT(Blocks::value(kRoot, r, i)));

  // Rank 0 sends after its allreduce, and rank 1 needs that message before it joins the allreduce.
  const auto mix = [&](Rank& self, float* in, float* out) {
    if (self.rank == 0) OK(ncclGroupStart());
    if (self.rank == 1) OK(ncclRecv(out + n, n, ncclFloat, 0, self.comm, self.stream));
    OK(ncclAllReduce(in, out, n, ncclFloat, ncclSum, self.comm, self.stream));
    if (self.rank == 0) OK(ncclSend(in + n, n, ncclFloat, 1, self.comm, self.stream));
    return self.rank == 0 ? ncclGroupEnd() : ncclSuccess;
  };
  blocks.expect(2, mix, RESULT(b == 0 ? Blocks::sum(0, i) : r == 1 ? Blocks::value(0, 1, i) : 0));

  // All sends come first, so none may wait for its receive before the group has ended.
  const auto exchange = [&](Rank& self, float* in, float* out) {
    OK(ncclGroupStart());
    for (int peer = 0; peer < 3; ++peer)
      OK(ncclSend(in + peer * n, n, ncclFloat, peer, self.comm, self.stream));
    for (int peer = 0; peer < 3; ++peer)
      OK(ncclRecv(out + peer * n, n, ncclFloat, peer, self.comm, self.stream));
    return ncclGroupEnd();
  };
  blocks.expect(3, exchange, RESULT(Blocks::value(b, r, i)));
}

template <class T>
void check_reduction(World& world, ncclDataType_t type, ncclRedOp_t op, std::vector<T> inputs,
                     T result) {
  check<T>(
      world, [&](int rank) { return std::vector<T>(5, inputs[rank]); },
      [&](Rank& self, T* in, T* out) {
        return pncclAllReduce(in, out, 5, type, op, self.comm, self.stream);
      },
      [&](int) { return std::vector<T>(5, result); });
}

template <class T>
void check_integer(World& world, ncclDataType_t type) {
  const T minus_one = static_cast<T>(-1);
  check_reduction<T>(world, type, ncclMax, {1, minus_one, 2}, std::is_signed_v<T> ? 2 : minus_one);
}

void check_types_and_operators(World& world) {
  check_integer<int8_t>(world, ncclInt8);
  check_integer<uint8_t>(world, ncclUint8);
  check_integer<int32_t>(world, ncclInt32);
  check_integer<uint32_t>(world, ncclUint32);
  check_integer<int64_t>(world, ncclInt64);
  check_integer<uint64_t>(world, ncclUint64);
  // The bits of 1 + 1 + 1 = 3.
  check_reduction<uint16_t>(world, ncclFloat16, ncclSum, {0x3c00, 0x3c00, 0x3c00}, 0x4200);
  check_reduction<uint16_t>(world, ncclBfloat16, ncclSum, {0x3f80, 0x3f80, 0x3f80}, 0x4040);
  check_reduction<uint8_t>(world, ncclFloat8e4m3, ncclSum, {0x38, 0x38, 0x38}, 0x44);
  check_reduction<uint8_t>(world, ncclFloat8e5m2, ncclSum, {0x3c, 0x3c, 0x3c}, 0x42);
  const std::map<ncclRedOp_t, double> results = {
      {ncclSum, 12}, {ncclProd, 42}, {ncclMax, 7}, {ncclMin, 2}, {ncclAvg, 4}};
  for (const auto& [op, result] : results)
    check_reduction<double>(world, ncclDouble, op, {3, 7, 2}, result);
}

// The operator is destroyed before its group ends, and a device scalar changes after its creation.
void check_scaled_sum(World& world, ncclScalarResidence_t residence) {
  std::map<int, Buffer<>> scalars;
  const auto call = [&](Rank& self, float* in, float* out) {
    auto factor = static_cast<float>(self.rank + 1);
    Buffer<>& scalar = scalars.try_emplace(self.rank, std::vector{0.0F}, self.stream).first->second;
    ncclRedOp_t op = ncclSum;
    OK(ncclRedOpCreatePreMulSum(&op, residence == ncclScalarDevice ? scalar.data : &factor,
                                ncclFloat, residence, self.comm));
    EXPECT(op >= ncclNumOps);
    scalar.write(&factor);
    factor = 0;
    OK(ncclAllReduce(in, out, 9, ncclFloat, op, self.comm, self.stream));
    return ncclRedOpDestroy(op, self.comm);
  };
  Blocks{world, 9}.expect(
      1, call,
      RESULT(Blocks::value(0, 0, i) + 2 * Blocks::value(1, 0, i) + 3 * Blocks::value(2, 0, i)));
}

void check_registered_memory_in_place(World& world) {
  std::map<int, Buffer<>> buffers;
  std::map<int, void*> registrations;
  std::map<int, ncclWindow_t> windows;
  world.together([&](Rank& self) {
    const std::vector<float> own(3, static_cast<float>(self.rank));
    const Buffer<>& buffer = buffers.try_emplace(self.rank, own, self.stream).first->second;
    OK(ncclCommRegister(self.comm, buffer.data, buffer.bytes, &registrations[self.rank]));
    OK(ncclCommWindowRegister(self.comm, buffer.data, buffer.bytes, &windows[self.rank],
                              NCCL_WIN_COLL_SYMMETRIC));
    return ncclAllGather(buffer.at(self.rank), buffer.data, 1, ncclFloat, self.comm, self.stream);
  });
  for (const Rank& self : world.ranks) {
    choose_gpu(self.gpu);
    EXPECT(buffers.at(self.rank).values() == std::vector<float>({0, 1, 2}));
    OK(ncclCommDeregister(self.comm, registrations[self.rank]));
    OK(ncclCommWindowDeregister(self.comm, windows[self.rank]));
  }
}

// With a GPU too, results in pageable memory are there once the call or its group has returned.
void check_pageable_memory(World& world) {
  std::vector<int> values = {1, 2, 4};
  world.together([&](Rank& self) {
    int* value = &values[self.rank];
    return ncclAllReduce(value, value, 1, ncclInt, ncclSum, self.comm, self.stream);
  });
  for (const Rank& self : world.ranks) EXPECT(values[self.rank] == 7);
}

}  // namespace

void check_operations(World& world) {
  EXPECT(world.size == 3);
  for (const size_t count : {3, 70'001}) check_collectives(world, count);
  world.together([](Rank& self) {
    return ncclAllReduce(nullptr, nullptr, 0, ncclInt, ncclSum, self.comm, self.stream);
  });
  check_types_and_operators(world);
  check_scaled_sum(world, ncclScalarHostImmediate);
  if (gpu_count() > 0) check_scaled_sum(world, ncclScalarDevice);
  check_registered_memory_in_place(world);
  check_pageable_memory(world);
}
