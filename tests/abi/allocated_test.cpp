// Buffers from the allocator, which a host's other ranks read in place.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <future>

#include "algorithms/algorithm.hpp"
#include "allocated.hpp"
#include "memory/regions.hpp"

namespace convoke::test::allocated {
namespace {

// The resident KiB of each peer's mapping that is as large as such a buffer. Unlike the buffer
// itself, those are not copied on a fork.
std::vector<size_t> windows_onto(size_t count) {
  const size_t page = sysconf(_SC_PAGESIZE);
  std::vector<size_t> resident;
  std::ifstream maps("/proc/self/smaps");
  bool matches = false;
  size_t kib = 0;
  for (std::string line; std::getline(maps, line);) {
    size_t begin = 0;
    size_t end = 0;
    if (std::sscanf(line.c_str(), "%zx-%zx", &begin, &end) == 2) {
      matches = line.find(" rw-s ") != std::string::npos &&
                end - begin == (count * sizeof(int32_t) + page - 1) / page * page;
    } else if (line.starts_with("Rss:")) {
      kib = std::stoul(line.substr(4));
    } else if (matches && line.starts_with("VmFlags:") && line.find(" dc") != std::string::npos) {
      resident.push_back(kib);
    }
  }
  return resident;
}

TEST_CASE("every allreduce is right on allocated buffers, in place and out of place") {
  Ranks ranks(GENERATE(2, 3));
  std::vector<Allocated> send(ranks.size());
  std::vector<Allocated> recv(ranks.size());
  for (const Algorithm& algorithm : all_algorithms()) {
    if (algorithm.operation != convoke::Operation::allreduce) continue;
    const std::string name(algorithm.name);
    CAPTURE(name);
    sum(ranks, send, send, name.c_str());
    sum(ranks, send, recv, name.c_str());
  }
}

TEST_CASE("a call is right again after a longer one has moved the scratch memory") {
  Ranks ranks(3);
  std::vector<Allocated> buffers(3);
  const auto scan = [&] {
    for (const Allocated& buffer : buffers) std::ranges::fill(buffer.values, 1);
    ranks.succeed([&](int rank, const convoke_options* given) {
      convoke_options options = *given;
      options.algorithm = "recursive_doubling";
      int32_t* values = buffers[rank].values.data();
      return convoke_scan(ranks[rank], values, values, 1, CONVOKE_INT32, CONVOKE_SUM, &options);
    });
    for (int rank = 0; rank < 3; ++rank) CHECK(buffers[rank].values[0] == rank + 1);
  };
  scan();
  for (const char* algorithm : {"binomial", "circulant"}) sum(ranks, buffers, buffers, algorithm);
  scan();
}

TEST_CASE("a peer maps an allocated buffer, and does not keep its pages once it is freed") {
  Ranks ranks(2);
  {
    std::vector<Allocated> send(2);
    std::vector<Allocated> recv(2);
    sum(ranks, send, recv, "two_shot");
    const std::vector<size_t> resident = windows_onto(kCount);
    CHECK(resident.size() == 2);
    CHECK(std::ranges::count(resident, 0) == 0);
  }
  CHECK(windows_onto(kCount) == std::vector<size_t>{0, 0});
}

TEST_CASE("buffers may come and go at one address, more of them than a peer keeps mapped") {
  Ranks ranks(2);
  constexpr size_t kSmaller = 70'000;
  for (int32_t round = 0; round < 150; ++round) {
    const Allocated source(kSmaller);
    std::ranges::fill(source.values, round);
    std::vector<int32_t> copy(kSmaller, -1);
    ranks.succeed([&](int rank, auto* options) {
      return convoke_broadcast(ranks[rank], rank == 0 ? source.values.data() : copy.data(),
                               kSmaller, CONVOKE_INT32, 0, options);
    });
    REQUIRE(copy.front() == round);
    REQUIRE(copy.back() == round);
  }
  CHECK(windows_onto(kSmaller).size() == 64);
}

TEST_CASE("a forked child that frees a buffer leaves its parent's alone") {
  const Allocated buffer;
  buffer.values[5] = 7;
  const pid_t child = fork();
  if (child == 0) _exit(buffer.values[5] == 7 ? convoke_buffer_free(buffer.values.data()) : 99);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK(buffer.values[5] == 7);
}

TEST_CASE("a forked child does not lend a buffer whose descriptor it has lost") {
  const Allocated buffer;
  const auto is_shared_with_peers = [&] {
    return find_shared_region(buffer.values.data(), 4) != nullptr;
  };
  REQUIRE(is_shared_with_peers());
  const pid_t child = fork();
  if (child == 0) _exit(is_shared_with_peers() ? 1 : 0);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("a rank that was reading a buffer when its owner gave up does not succeed") {
  struct Gate {
    size_t combined = 0;
    std::promise<void> at_last_tile;
    std::promise<void> go_on;
  } gate;
  const auto stop_at_last_tile = [](void* context, const void*, const void*, void*, size_t count,
                                    convoke_dtype) {
    auto& gate = *static_cast<Gate*>(context);
    if ((gate.combined += count) == kCount) {
      gate.at_last_tile.set_value();
      gate.go_on.get_future().wait();
    }
    return CONVOKE_OK;
  };

  Ranks ranks(2);
  std::vector<Allocated> buffers(2);
  std::array<Request, 2> requests;
  for (int rank = 0; rank < 2; ++rank) {
    convoke_op op = 0;
    ok(convoke_op_create(ranks[rank], stop_at_last_tile, &gate, 1, &op));
    requests[rank].options.algorithm = "one_shot";
    int32_t* values = buffers[rank].values.data();
    ok(convoke_reduce(ranks[rank], values, values, kCount, CONVOKE_INT32, op, 0,
                      &requests[rank].options));
  }
  gate.at_last_tile.get_future().wait();
  ok(convoke_comm_abort(ranks[1]));
  CHECK(requests[1].wait().status == CONVOKE_ERROR_ABORTED);
  gate.go_on.set_value();
  check_error(requests[0].wait(), CONVOKE_ERROR_ABORTED, "rank 1");
}

TEST_CASE("copies that are larger than the caches are right at any alignment") {
  constexpr size_t kBlock = 40'000'003;
  Ranks ranks(2);
  std::array send = {Bytes(kBlock, 1), Bytes(kBlock, 2)};
  for (size_t i = 0; i < kBlock; i += 1021) send[i % 2][i] = static_cast<uint8_t>(i);
  std::array recv = {Bytes(2 * kBlock + 4), Bytes(2 * kBlock + 4)};
  ranks.succeed([&](int rank, auto* options) {
    return convoke_allgather(ranks[rank], send[rank].data(), &recv[rank][3], kBlock, CONVOKE_UINT8,
                             options);
  });
  for (const Bytes& bytes : recv) {
    CHECK(bytes[2] + bytes.back() == 0);
    CHECK(std::memcmp(&bytes[3], send[0].data(), kBlock) == 0);
    CHECK(std::memcmp(&bytes[3 + kBlock], send[1].data(), kBlock) == 0);
  }
}

}  // namespace
}  // namespace convoke::test::allocated
