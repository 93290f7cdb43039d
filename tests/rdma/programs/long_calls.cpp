// One rank of a job that repeats a long call on registered buffers, and checks the result.
//
//   rdma_long_calls broadcast|send|allreduce|reduce_scatter MIB ROUNDS
//
// It prints the rate at which the buffer's bytes were served, leaving out one round that connects.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>

#include "convoke.hpp"

namespace {

using Clock = std::chrono::steady_clock;
using Numbers = std::vector<uint32_t>;

// Every rank's input counts from 0.
class Calls {
 public:
  Calls(convoke::Communicator& comm, std::string operation, size_t count)
      : comm_(comm), operation_(std::move(operation)), input_(count), output_(count) {
    std::iota(input_.begin(), input_.end(), 0);
    if (is_copy() && comm.rank() == 0) output_ = input_;
  }

  void make_one() {
    if (operation_ == "broadcast") {
      comm_.broadcast(output_, 0);
    } else if (operation_ == "send") {
      comm_.rank() == 0 ? comm_.send(output_, 1, 0) : comm_.recv(output_, 0, 0);
    } else if (operation_ == "allreduce") {
      comm_.allreduce(input_, output_, CONVOKE_SUM);
    } else if (operation_ == "reduce_scatter") {
      comm_.reduce_scatter(input_, result(), CONVOKE_SUM);
    } else {
      throw std::runtime_error(operation_ + " is no operation");
    }
  }

  bool is_right() {
    uint32_t next = operation_ == "reduce_scatter" ? comm_.rank() * result().size() : 0;
    const uint32_t terms = is_copy() ? 1 : comm_.size();
    return std::ranges::all_of(result(), [&](uint32_t number) { return number == terms * next++; });
  }

 private:
  bool is_copy() const { return operation_ == "broadcast" || operation_ == "send"; }
  std::span<uint32_t> result() {
    return std::span(output_).first(output_.size() /
                                    (operation_ == "reduce_scatter" ? comm_.size() : 1));
  }

  convoke::Communicator& comm_;
  std::string operation_;
  Numbers input_;
  Numbers output_;
  convoke::Registration registrations_[2] = {convoke::Registration(input_),
                                             convoke::Registration(output_)};
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("it takes an operation, a size in MiB and a count");
  const size_t mib = std::stoul(argv[2]);
  const int rounds = std::stoi(argv[3]);
  convoke::Communicator comm = convoke::Communicator::create();
  Calls calls(comm, argv[1], (mib << 20) / sizeof(uint32_t));
  calls.make_one();
  comm.barrier();
  const Clock::time_point start = Clock::now();
  for (int round = 0; round < rounds; ++round) calls.make_one();
  const std::chrono::duration<double> seconds = Clock::now() - start;
  comm.barrier();
  if (!calls.is_right()) throw std::runtime_error("the result is wrong");
  std::printf("rate: %.2f MiB/s\n", static_cast<double>(mib * rounds) / seconds.count());
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::printf("error: %s\n", error.what());
  return EXIT_FAILURE;
}
