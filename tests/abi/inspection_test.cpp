// Names, buffers, counters, peers and the log.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "support.hpp"

namespace convoke::test {
namespace {

convoke_transport transport_named(const std::string& name) {
  return name == "shm" ? CONVOKE_TRANSPORT_SHM : CONVOKE_TRANSPORT_TCP;
}

uint64_t counter(const convoke_comm* comm, convoke_counter which, int peer = CONVOKE_ALL_PEERS,
                 convoke_transport transport = CONVOKE_TRANSPORT_NONE) {
  uint64_t value = 0;
  ok(convoke_comm_counter(comm, which, peer, transport, &value));
  return value;
}

convoke_peer_info peer_info(const convoke_comm* comm, int rank) {
  convoke_peer_info info = CONVOKE_PEER_INFO_INIT;
  ok(convoke_comm_peer_info(comm, rank, &info));
  return info;
}

// Rank 0 sends to rank 1.
void transfer(Ranks& ranks, size_t bytes) {
  const Bytes message(bytes);
  Bytes buffer(bytes);
  Request request;
  ok(convoke_send(ranks[0], message.data(), bytes, CONVOKE_UINT8, 1, 0, &request.options));
  ok(convoke_recv(ranks[1], buffer.data(), bytes, CONVOKE_UINT8, 0, 0, nullptr, nullptr));
  ok(request.wait());
}

// The levels of the lines that are logged while a healthy job runs.
std::vector<convoke_log_level> levels_logged(convoke_log_level limit) {
  std::vector<convoke_log_level> levels;
  const auto record = [](void* context, convoke_log_level level, const char* message) {
    if (*message != '\0') static_cast<decltype(levels)*>(context)->push_back(level);
  };
  ok(convoke_set_log_callback(record, &levels, limit));
  CHECK_NOTHROW(Ranks(2).prove_usable());
  ok(convoke_set_log_callback(nullptr, nullptr, limit));
  const size_t lines = levels.size();
  Ranks(2).prove_usable();
  CHECK(levels.size() == lines);
  return levels;
}

TEST_CASE("the library's version is the header's") {
  CHECK(convoke_version() == CONVOKE_VERSION);
  CHECK(convoke_version_string() == std::to_string(CONVOKE_VERSION_MAJOR) + "." +
                                        std::to_string(CONVOKE_VERSION_MINOR) + "." +
                                        std::to_string(CONVOKE_VERSION_PATCH));
}

TEST_CASE("statuses have their names, and types their sizes") {
  for (int value = CONVOKE_OK; value <= CONVOKE_ERROR_SYSTEM; ++value) {
    const auto status = static_cast<convoke_status>(value);
    CHECK(convoke_status_name(status) == Catch::StringMaker<convoke_status>::convert(status));
  }
  CHECK(convoke_status_name(CONVOKE_PENDING) == std::string("CONVOKE_PENDING"));
  CHECK(convoke_status_name(static_cast<convoke_status>(999)) != nullptr);

  for (const convoke_dtype dtype : all_types()) {
    CHECK(convoke_dtype_size(dtype) == element_of(dtype, 1).size());
  }
  for (const int unknown : {0, CONVOKE_COMPLEX128 + 1, 256 + CONVOKE_INT8}) {
    CHECK(convoke_dtype_size(static_cast<convoke_dtype>(unknown)) == 0);
  }
}

TEST_CASE("allocated buffers are zeroed and aligned, and serve any communicator") {
  ON_EACH_TRANSPORT(transport);
  Ranks owners(3, {{"transports", transport}});
  Ranks others = owners.subgroup({0, 1, 2});
  std::array<uint8_t*, 3> buffers{};
  for (int rank = 0; rank < 3; ++rank) {
    void* buffer = nullptr;
    ok(convoke_buffer_allocate(CONVOKE_MEMORY_HOST, kLargeBytes, &buffer));
    CHECK(reinterpret_cast<uintptr_t>(buffer) % sysconf(_SC_PAGESIZE) == 0);
    buffers[rank] = static_cast<uint8_t*>(buffer);
    CHECK((Bytes(buffers[rank], buffers[rank] + kLargeBytes) == Bytes(kLargeBytes)));
    std::fill_n(buffers[rank], kLargeBytes, rank + 1);
  }
  for (Ranks* ranks : {&owners, &others}) {
    ranks->succeed([&](int rank, auto* options) {
      return convoke_allreduce((*ranks)[rank], buffers[rank], buffers[rank], kLargeBytes,
                               CONVOKE_UINT8, CONVOKE_SUM, options);
    });
  }
  for (uint8_t* buffer : buffers) {
    CHECK((Bytes(buffer, buffer + kLargeBytes) == Bytes(kLargeBytes, 3 * (1 + 2 + 3))));
  }

  for (uint8_t* buffer : buffers) ok(convoke_buffer_free(buffer));
  check_invalid(convoke_buffer_free(buffers[0]), "buffer");
}

TEST_CASE("a buffer needs no communicator") {
  void* buffer = nullptr;
  ok(convoke_buffer_allocate(CONVOKE_MEMORY_HOST, 100, &buffer));
  CHECK(static_cast<uint8_t*>(buffer)[99] == 0);
  ok(convoke_buffer_free(buffer));
}

TEST_CASE("an empty buffer is null, and an impossible one is an error") {
  void* buffer = &buffer;
  ok(convoke_buffer_allocate(CONVOKE_MEMORY_HOST, 0, &buffer));
  CHECK(buffer == nullptr);
  ok(convoke_buffer_free(nullptr));
  for (const size_t bytes : {SIZE_MAX, SIZE_MAX / 4}) {
    CHECK(convoke_buffer_allocate(CONVOKE_MEMORY_HOST, bytes, &buffer) != CONVOKE_OK);
    CHECK(buffer == nullptr);
  }
}

TEST_CASE("counters count calls, and payload by peer and transport") {
  ON_EACH_TRANSPORT(transport);
  const convoke_transport used = transport_named(transport);
  const auto unused = used == CONVOKE_TRANSPORT_SHM ? CONVOKE_TRANSPORT_TCP : CONVOKE_TRANSPORT_SHM;
  Ranks ranks(3, {{"transports", transport}});
  transfer(ranks, 100);
  transfer(ranks, kLargeBytes);
  ranks.succeed([&](int rank, auto* options) { return convoke_barrier(ranks[rank], options); });

  CHECK(counter(ranks[0], CONVOKE_COUNTER_COLLECTIVES) == 1);
  CHECK(counter(ranks[0], CONVOKE_COUNTER_SENDS) == 2);
  CHECK(counter(ranks[0], CONVOKE_COUNTER_SENDS, 2, unused) == 2);
  CHECK(counter(ranks[0], CONVOKE_COUNTER_RECEIVES) == 0);
  CHECK(counter(ranks[1], CONVOKE_COUNTER_RECEIVES) == 2);

  const uint64_t payload = 100 + kLargeBytes;
  CHECK(counter(ranks[0], CONVOKE_COUNTER_BYTES_SENT) == payload);
  CHECK(counter(ranks[0], CONVOKE_COUNTER_BYTES_SENT, 1, used) == payload);
  CHECK(counter(ranks[0], CONVOKE_COUNTER_BYTES_SENT, 1, unused) == 0);
  CHECK(counter(ranks[0], CONVOKE_COUNTER_BYTES_SENT, 2) == 0);
  CHECK(counter(ranks[0], CONVOKE_COUNTER_BYTES_RECEIVED) == 0);
  CHECK(counter(ranks[1], CONVOKE_COUNTER_BYTES_RECEIVED, 0, used) == payload);
}

TEST_CASE("the time spent waiting points at the straggler") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(2, {{"transports", transport}});
  ranks.prove_usable();
  const uint64_t before = counter(ranks[0], CONVOKE_COUNTER_WAIT_NANOSECONDS, 1);
  in_threads(2, [&](int rank) {
    if (rank == 1) {
      eventually([&] { return counter(ranks[0], CONVOKE_COUNTER_COLLECTIVES) == 2; });
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
    }
    ok(convoke_barrier(ranks[rank], nullptr));
  });
  CHECK(counter(ranks[0], CONVOKE_COUNTER_WAIT_NANOSECONDS, 1) - before > 50'000'000);
  CHECK(counter(ranks[0], CONVOKE_COUNTER_WAIT_NANOSECONDS, 0) == 0);
}

TEST_CASE("peer info says where a rank runs, and its transport once that is needed") {
  ON_EACH_TRANSPORT(transport);
  Ranks ranks(3, {{"transports", transport}});
  transfer(ranks, 1);
  std::array<char, 256> host_name{};
  REQUIRE(gethostname(host_name.data(), host_name.size() - 1) == 0);
  for (int rank = 0; rank < 3; ++rank) {
    const convoke_peer_info info = peer_info(ranks[0], rank);
    CHECK(info.host == 0);
    CHECK(info.pid == getpid());
    CHECK(std::string(info.host_name) == host_name.data());
    CHECK(info.transport == (rank == 1 ? transport_named(transport) : CONVOKE_TRANSPORT_NONE));
  }
}

TEST_CASE("a process's later communicators add to its trace") {
  const std::string path = std::filesystem::temp_directory_path() / std::to_string(getpid()) +=
      ".trace";
  std::ofstream(path) << "left by an earlier job";
  {
    Ranks first(2, {{"trace", path.c_str()}});
    transfer(first, 1);
  }
  Ranks(2, {{"trace", path.c_str()}}).prove_usable();
  std::ifstream file(path);
  const std::string trace(std::istreambuf_iterator<char>(file), {});
  std::filesystem::remove(path);
  CHECK_THAT(trace, contains(R"("name":"send")") && contains(R"("name":"allreduce")"));
  CHECK_THAT(trace, !contains("earlier job"));
}

TEST_CASE("the log goes to the callback, up to its level, until it is removed") {
  CHECK(!levels_logged(CONVOKE_LOG_DEBUG).empty());
  for (const convoke_log_level level : levels_logged(CONVOKE_LOG_INFO)) {
    CHECK(level <= CONVOKE_LOG_INFO);
  }
  CHECK(levels_logged(CONVOKE_LOG_WARNING).empty());
}

}  // namespace
}  // namespace convoke::test
