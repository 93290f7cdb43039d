// Times variants of an in-place sum allreduce in short turns, so that the machine's drift hits all
// alike. `convoke run` starts the ranks.
//
//   variants SECONDS BYTES[,WORD...]...
//
// A word is `bfloat16`, `float16`, `async` (waited on at once), `allocated`, `misaligned` or an
// algorithm's name. Rank 0 prints a line for each variant, with each turn's microseconds a call.
#include <convoke.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr double kTurnSeconds = 0.0005;
constexpr size_t kFewestTurns = 9;

void check(convoke_status status) {
  if (status != CONVOKE_OK) throw std::runtime_error(convoke_last_error());
}

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Also a barrier.
double agreed_max(convoke_comm* comm, double value) {
  check(convoke_allreduce(comm, &value, &value, 1, CONVOKE_FLOAT64, CONVOKE_MAX, nullptr));
  return value;
}

class Variant {
 public:
  explicit Variant(const std::string& words) : bytes_(std::stoull(words)) {
    bool allocated = false;
    size_t offset = 0;
    std::istringstream stream(words.substr(std::min(words.find(','), words.size() - 1) + 1));
    for (std::string word; std::getline(stream, word, ',');) {
      if (word == "bfloat16" || word == "float16") {
        dtype_ = word == "float16" ? CONVOKE_FLOAT16 : CONVOKE_BFLOAT16;
      } else if (word == "async") {
        asynchronous_ = true;
      } else if (word == "allocated") {
        allocated = true;
      } else if (word == "misaligned") {
        offset = sizeof(float);
      } else {
        algorithm_ = word;
      }
    }
    if (allocated) {
      check(convoke_buffer_allocate(CONVOKE_MEMORY_HOST, bytes_, &data_));
    } else {
      memory_.resize(bytes_ + offset);
      data_ = &memory_[offset];
    }
  }

  // Returns the seconds a call.
  double take_turn(convoke_comm* comm) {
    call(comm);  // warms the caches
    agreed_max(comm, 0);
    const double start = now();
    for (int i = 0; i < calls_; ++i) call(comm);
    const double seconds = agreed_max(comm, now() - start) / calls_;
    calls_ = static_cast<int>(std::clamp(kTurnSeconds / seconds, 1.0, 10000.0));
    return seconds;
  }

 private:
  void call(convoke_comm* comm) {
    convoke_request* request = nullptr;
    convoke_options options = CONVOKE_OPTIONS_INIT;
    if (asynchronous_) options.request = &request;
    if (!algorithm_.empty()) options.algorithm = algorithm_.c_str();
    check(convoke_allreduce(comm, data_, data_, bytes_ / convoke_dtype_size(dtype_), dtype_,
                            CONVOKE_SUM, &options));
    if (!asynchronous_) return;
    check(convoke_request_wait(request, CONVOKE_NO_TIMEOUT));
    convoke_request_free(request);
  }

  size_t bytes_;
  convoke_dtype dtype_ = CONVOKE_FLOAT32;
  bool asynchronous_ = false;
  std::string algorithm_;
  std::vector<char> memory_;
  void* data_ = nullptr;
  int calls_ = 1;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: variants SECONDS BYTES[,WORD...]...");
  convoke_comm* comm = nullptr;
  check(convoke_comm_create(nullptr, &comm));
  std::vector<Variant> variants(argv + 2, argv + argc);
  for (Variant& variant : variants) variant.take_turn(comm);

  std::vector<std::string> lines(variants.size());
  const double end = agreed_max(comm, now()) + std::stod(argv[1]);
  for (size_t turn = 0; turn < kFewestTurns || agreed_max(comm, now()) < end; ++turn) {
    for (size_t i = 0; i < variants.size(); ++i) {
      lines[i] += std::to_string(variants[i].take_turn(comm) * 1e6) + " ";
    }
  }
  if (convoke_comm_rank(comm) == 0) {
    for (const std::string& line : lines) std::puts(line.c_str());
  }
  check(convoke_comm_destroy(comm));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
