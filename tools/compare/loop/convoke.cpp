#include <convoke.h>

#include <stdexcept>
#include <vector>

#include "library.hpp"

namespace library {
namespace {

constexpr int64_t kPyTorchsTimeoutMs = 30 * 60 * 1000;

convoke_comm* world = nullptr;
int ranks = 0;
const bool as_framework = acts_as_framework();
uint32_t frameworks_flags = 0;
std::vector<convoke_request*> messages;

void check(convoke_status status) {
  if (status != CONVOKE_OK) throw std::runtime_error(convoke_last_error());
}

// A baseline may be older than a flag. Every rank then refuses the call, which does no harm.
uint32_t if_known(uint32_t flag) {
  convoke_options options = CONVOKE_OPTIONS_INIT;
  options.flags = flag;
  return convoke_barrier(world, &options) == CONVOKE_OK ? flag : 0;
}

// As a framework, it makes the calls that the PyTorch backend does for a blocking collective.
void call(auto collective, auto... arguments) {
  if (!as_framework) return check(collective(world, arguments..., nullptr));
  convoke_request* request = nullptr;
  convoke_options options = CONVOKE_OPTIONS_INIT;
  options.flags = frameworks_flags;
  options.request = &request;
  options.timeout_ms = kPyTorchsTimeoutMs;
  check(collective(world, arguments..., &options));
  check(convoke_request_wait(request, CONVOKE_NO_TIMEOUT));
  convoke_request_free(request);
}

convoke_options as_pending_message() {
  convoke_options options = CONVOKE_OPTIONS_INIT;
  options.request = &messages.emplace_back();
  return options;
}

}  // namespace

Place start() {
  check(convoke_comm_create(nullptr, &world));
  ranks = convoke_comm_size(world);
  if (as_framework) frameworks_flags = if_known(CONVOKE_OPTION_AWAITED);
  return {convoke_comm_rank(world), ranks};
}

void stop() { check(convoke_comm_destroy(world)); }

float* allocate(size_t count) {
  void* memory = nullptr;
  check(convoke_buffer_allocate(CONVOKE_MEMORY_HOST, count * sizeof(float), &memory));
  return static_cast<float*>(memory);
}

void allreduce_sum(std::span<float> values) {
  call(convoke_allreduce, values.data(), values.data(), values.size(), CONVOKE_FLOAT32,
       CONVOKE_SUM);
}

void reduce_scatter_sum(std::span<const float> send, std::span<float> recv) {
  call(convoke_reduce_scatter, send.data(), recv.data(), recv.size(), CONVOKE_FLOAT32, CONVOKE_SUM);
}

void allgather(std::span<const float> send, std::span<float> recv) {
  call(convoke_allgather, send.data(), recv.data(), send.size(), CONVOKE_FLOAT32);
}

void alltoall(std::span<const float> send, std::span<float> recv) {
  call(convoke_alltoall, send.data(), recv.data(), send.size() / ranks, CONVOKE_FLOAT32);
}

void broadcast(std::span<float> values, int root) {
  call(convoke_broadcast, values.data(), values.size(), CONVOKE_FLOAT32, root);
}

void start_send(const float& value, int to, int tag) {
  const convoke_options options = as_pending_message();
  check(convoke_send(world, &value, 1, CONVOKE_FLOAT32, to, tag, &options));
}

void start_receive(float& value, int from, int tag) {
  const convoke_options options = as_pending_message();
  check(convoke_recv(world, &value, 1, CONVOKE_FLOAT32, from, tag, nullptr, &options));
}

void finish_messages() {
  for (convoke_request* message : messages) {
    check(convoke_request_wait(message, CONVOKE_NO_TIMEOUT));
    convoke_request_free(message);
  }
  messages.clear();
}

void allreduce_max(std::span<double> values) {
  check(convoke_allreduce(world, values.data(), values.data(), values.size(), CONVOKE_FLOAT64,
                          CONVOKE_MAX, nullptr));
}

}  // namespace library
