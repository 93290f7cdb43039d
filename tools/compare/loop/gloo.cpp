// Gloo has no launcher, so `convoke run` starts it. Its ranks meet in the working folder, and
// listen on GLOO_ADDRESS, or else on loopback.
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/broadcast.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "library.hpp"

namespace library {
namespace {

std::shared_ptr<gloo::rendezvous::Context> context;

template <class T>
void allreduce(std::span<T> values, void (*combine)(void*, const void*, const void*, size_t)) {
  gloo::AllreduceOptions options(context);
  options.setOutput(values.data(), values.size());
  options.setReduceFunction(combine);
  gloo::allreduce(options);
}

}  // namespace

Place start() {
  const Place place{std::stoi(std::getenv("CONVOKE_RANK")), std::stoi(std::getenv("CONVOKE_SIZE"))};
  const char* address = std::getenv("GLOO_ADDRESS");
  auto device = gloo::transport::tcp::CreateDevice(address != nullptr ? address : "127.0.0.1");
  gloo::rendezvous::FileStore store(".");
  context = std::make_shared<gloo::rendezvous::Context>(place.rank, place.size);
  context->connectFullMesh(store, device);
  return place;
}

// A closed connection fails a peer that is still in its last call, so each rank lingers.
void stop() {
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  context.reset();
}

float* allocate(size_t count) { return new float[count]; }

void allreduce_sum(std::span<float> values) { allreduce(values, gloo::sum<float>); }

// Gloo's own reduce-scatter works only in place, on a buffer that is fixed in advance.
void reduce_scatter_sum(std::span<const float> send, std::span<float> recv) {
  static std::vector<float> all;
  all.assign(send.begin(), send.end());
  allreduce_sum(all);
  std::copy_n(&all[context->rank * recv.size()], recv.size(), recv.begin());
}

void allgather(std::span<const float> send, std::span<float> recv) {
  gloo::AllgatherOptions options(context);
  options.setInput(const_cast<float*>(send.data()), send.size());
  options.setOutput(recv.data(), recv.size());
  gloo::allgather(options);
}

void alltoall(std::span<const float> send, std::span<float> recv) {
  gloo::AlltoallOptions options(context);
  options.setInput(const_cast<float*>(send.data()), send.size());
  options.setOutput(recv.data(), recv.size());
  gloo::alltoall(options);
}

void broadcast(std::span<float> values, int root) {
  gloo::BroadcastOptions options(context);
  options.setOutput(values.data(), values.size());
  options.setRoot(root);
  gloo::broadcast(options);
}

void allreduce_max(std::span<double> values) { allreduce(values, gloo::max<double>); }

}  // namespace library
