// One rank of a job in the guest. Each argument names a scene, and they are played in order.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <numeric>
#include <thread>

#include "convoke.hpp"

namespace {

using namespace std::chrono_literals;
using convoke::Communicator;
using Numbers = std::vector<uint32_t>;

constexpr size_t kCount = 150'016;  // several tiles, and worth pinning
constexpr size_t kBytes = kCount * sizeof(uint32_t);

void require(bool holds, const char* claim) {
  if (!holds) throw std::runtime_error(std::string("it is not so that ") + claim);
}

void fill(std::span<uint32_t> numbers, uint32_t first) {
  std::iota(numbers.begin(), numbers.end(), first);
}

bool counts(std::span<const uint32_t> numbers, uint32_t first, uint32_t step = 1) {
  for (const uint32_t number : numbers) {
    if (number != first) return false;
    first += step;
  }
  return true;
}

std::span<uint32_t> map_numbers(size_t count, void* address = nullptr) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address != nullptr ? MAP_FIXED : 0);
  void* pages = mmap(address, count * sizeof(uint32_t), PROT_READ | PROT_WRITE, flags, -1, 0);
  require(pages != MAP_FAILED, "memory can be mapped");
  return {static_cast<uint32_t*>(pages), count};
}

void check_sum(Communicator& comm, std::span<uint32_t> numbers, uint32_t seed) {
  const uint32_t size = comm.size();
  fill(numbers, seed + comm.rank());
  comm.allreduce(numbers, numbers, CONVOKE_SUM);
  require(counts(numbers, size * seed + size * (size - 1) / 2, size), "the sum is right");
}

void print_peers(const Communicator& comm) {
  constexpr const char* kNames[] = {"none", "shm", "tcp", "verbs", "fabric"};
  std::printf("peers:");
  for (int peer = 0; peer < comm.size(); ++peer) {
    if (peer != comm.rank()) std::printf(" %s", kNames[comm.peer_info(peer).transport]);
  }
  std::printf("\n");
}

void sum(Communicator& comm) {
  Numbers numbers(kCount);
  check_sum(comm, numbers, 1);
  print_peers(comm);
}

// Prints a hash of sums whose bits depend on the order of their terms.
void exact(Communicator& comm) {
  uint64_t hash = 0;
  for (const size_t count : {size_t{5}, size_t{3000}, kCount}) {
    std::vector<float> terms(count);
    for (size_t i = 0; i < count; ++i) terms[i] = 1.0F / float(1 + (i * 7 + comm.rank() * 31) % 97);
    comm.allreduce(terms, terms, CONVOKE_SUM, {.exact = true});
    for (const float term : terms) hash = hash * 1000003 + std::bit_cast<uint32_t>(term);
  }
  std::printf("bits: %016lx\n", hash);
  print_peers(comm);
}

// Repeats a call until it fails. Nothing may touch its buffer after that.
template <class Call>
void expect_failure(Call call) {
  Numbers numbers(kCount);
  try {
    for (;;) call(numbers);
  } catch (const convoke::Error& error) {
    fill(numbers, 7);
    std::this_thread::sleep_for(300ms);
    require(counts(numbers, 7), "a failed call leaves its buffer alone");
    require(error.ranks_at_fault().size() == 1, "one rank is at fault");
    std::printf("%s by rank %d: %s\n", convoke_status_name(error.status()),
                error.ranks_at_fault()[0], error.what());
  }
}

void until_failure(Communicator& comm) {
  uint32_t round = 0;
  expect_failure([&](Numbers& numbers) {
    check_sum(comm, numbers, round);
    if (++round == 2) std::printf("running\n");
  });
}

// RxM would send each message as several segments.
void messages_until_failure(Communicator& comm) {
  uint32_t round = 0;
  expect_failure([&](Numbers& numbers) {
    const std::span<uint32_t> message = std::span(numbers).first(30'000);
    comm.rank() == 1 ? comm.send(message, 0, 0) : comm.recv(message, 1, 0);
    if (++round == 2) std::printf("running\n");
  });
}

// The case strikes once it reads "running", and then makes the file `struck`.
void through_failure(Communicator& comm) {
  constexpr uint32_t kRoundsAfterwards = 3;
  Numbers numbers(kCount);
  for (uint32_t round = 0, afterwards = 0; afterwards < kRoundsAfterwards; ++round) {
    check_sum(comm, numbers, round);
    for (uint32_t message = 0; message < 20; ++message) {
      const std::span<uint32_t> few = std::span(numbers).first(message * 150);
      if (comm.rank() == 0) fill(few, round + message);
      if (comm.rank() < 2) comm.rank() == 0 ? comm.send(few, 1, 0) : comm.recv(few, 0, 0);
      require(comm.rank() >= 2 || counts(few, round + message), "a message comes once, in order");
    }
    if (round == 1) std::printf("running\n");
    afterwards += std::filesystem::exists("struck") ? 1 : 0;
    comm.broadcast(std::span(&afterwards, 1), 0);
  }
  print_peers(comm);
}

// Rank 1 gets a message whose acknowledgement is lost, and makes no call until rank 0 has returned.
void idle_receiver(Communicator& comm) {
  const auto await_file = [](const char* name) {
    while (!std::filesystem::exists(name)) std::this_thread::sleep_for(50ms);
  };
  Numbers numbers(100);
  check_sum(comm, numbers, 0);
  std::printf("running\n");
  await_file("struck");
  if (comm.rank() == 0) fill(numbers, 5);
  comm.broadcast(numbers, 0);
  require(counts(numbers, 5), "the message comes");
  std::printf("returned\n");
  await_file("go-on");
  check_sum(comm, numbers, 1);
  print_peers(comm);
}

void shrink(Communicator& comm) { comm = comm.shrink(); }

void abort_in_mid_call(Communicator& comm) {
  comm.barrier();
  expect_failure([&](Numbers& numbers) {
    convoke::Request request;
    comm.allreduce(numbers, numbers, CONVOKE_SUM, {.request = &request});
    if (comm.rank() == 1) {
      request.wait_for(5ms);
      comm.abort();
    }
    request.wait();
  });
}

// Rank 1 never makes the call.
void deadline(Communicator& comm) {
  comm.barrier();
  if (comm.rank() != 1) {
    return expect_failure(
        [&](Numbers& numbers) { comm.allreduce(numbers, numbers, CONVOKE_SUM, {.timeout = 1s}); });
  }
  while (!comm.failure()) std::this_thread::sleep_for(50ms);
}

// The child lives through a call, writes to the pinned pages, and drops all that it inherited.
void fork_in_mid_call(Communicator& comm) {
  Numbers numbers(kCount);
  convoke_registration* registration = nullptr;
  require(convoke_buffer_register(numbers.data(), kBytes, &registration) == CONVOKE_OK,
          "a buffer can be registered");
  check_sum(comm, numbers, 1);

  int parent_is_done[2];
  require(pipe(parent_is_done) == 0, "a pipe can be made");
  convoke::Request request;
  fill(numbers, 0);
  comm.allreduce(numbers, numbers, CONVOKE_SUM, {.request = &request});
  const pid_t child = fork();
  if (child == 0) {
    char byte = 0;
    const bool told = read(parent_is_done[0], &byte, 1) == 1;
    fill(numbers, 99);
    convoke_buffer_deregister(registration);
    convoke_comm_destroy(comm.handle());
    std::exit(told ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  request.wait();
  require(counts(numbers, 0, comm.size()), "a call survives a fork");
  check_sum(comm, numbers, 2);

  int status = -1;
  require(
      write(parent_is_done[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0,
      "the child ends well");
  check_sum(comm, numbers, 3);
  convoke_buffer_deregister(registration);
}

// New pages come to lie at the same address, with and without a registration in between.
void remap(Communicator& comm) {
  std::span<uint32_t> numbers = map_numbers(kCount);
  for (uint32_t round = 0; round < 4; ++round) {
    convoke_registration* registration = nullptr;
    if (round == 2) convoke_buffer_register(numbers.data(), kBytes, &registration);
    check_sum(comm, numbers, round);
    convoke_buffer_deregister(registration);
    numbers = map_numbers(kCount, numbers.data());
  }
}

// Pages that cannot be written, and blocks with a hole between them.
void unpinnable(Communicator& comm) {
  const std::span<uint32_t> constant = map_numbers(kCount);
  fill(constant, 0);
  require(mprotect(constant.data(), kBytes, PROT_READ) == 0, "pages can be made read-only");
  Numbers sums(kCount);
  comm.allreduce(constant, sums, CONVOKE_SUM);
  require(counts(sums, 0, comm.size()), "read-only input is summed");

  constexpr size_t kBlock = 65536;
  const std::span<uint32_t> blocks = map_numbers(2 * kBlock * comm.size());
  const std::vector<size_t> sizes(comm.size(), kBlock);
  std::vector<size_t> offsets;
  for (int rank = 0; rank < comm.size(); ++rank) {
    offsets.push_back(2 * kBlock * rank);
    mprotect(&blocks[offsets.back() + kBlock], kBlock * sizeof(uint32_t), PROT_NONE);
  }
  comm.allgatherv(constant.subspan(comm.rank(), kBlock), blocks, {sizes, offsets});
  for (int rank = 0; rank < comm.size(); ++rank) {
    require(counts(blocks.subspan(offsets[rank], kBlock), rank), "blocks around a hole are filled");
  }
}

// Rank 1 is slow to take what rank 0 sends, in both lanes.
void flood(Communicator& comm) {
  constexpr uint32_t kMessages = 300;
  const auto one_by_one = [&](auto call) {
    Numbers numbers(kMessages);
    std::vector<convoke::Request> requests(kMessages);
    if (comm.rank() == 0) fill(numbers, 0);
    if (comm.rank() == 1) std::this_thread::sleep_for(500ms);
    for (uint32_t i = 0; i < kMessages; ++i) call(std::span(&numbers[i], 1), &requests[i]);
    for (convoke::Request& request : requests) request.wait();
    require(counts(numbers, 0), "a flood arrives whole and in order");
  };
  one_by_one([&](std::span<uint32_t> number, convoke::Request* request) {
    comm.broadcast(number, 0, {.request = request});
  });
  one_by_one([&](std::span<uint32_t> number, convoke::Request* request) {
    comm.rank() == 0 ? comm.send(number, 1, 0, {.request = request})
                     : comm.recv(number, 0, 0, {.request = request});
  });
}

// Rank 0 ends without a goodbye, before the others have made the call.
void exit_at_once(Communicator& comm) {
  Numbers numbers(100);
  comm.barrier();
  comm.rank() == 0 ? fill(numbers, 5) : std::this_thread::sleep_for(500ms);
  comm.broadcast(numbers, 0);
  require(counts(numbers, 5), "a message outlives its sender");
  _exit(EXIT_SUCCESS);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(Communicator&)> scenes = {
      {"sum", sum},
      {"exact", exact},
      {"until_failure", until_failure},
      {"messages_until_failure", messages_until_failure},
      {"through_failure", through_failure},
      {"idle_receiver", idle_receiver},
      {"shrink", shrink},
      {"abort", abort_in_mid_call},
      {"deadline", deadline},
      {"fork", fork_in_mid_call},
      {"remap", remap},
      {"unpinnable", unpinnable},
      {"flood", flood},
      {"exit_at_once", exit_at_once},
  };
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  Communicator comm = Communicator::create();
  for (const char* name : std::span(argv + 1, argc - 1)) scenes.at(name)(comm);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::printf("error: %s\n", error.what());
  return EXIT_FAILURE;
}
