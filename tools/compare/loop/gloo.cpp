// Gloo has no launcher, so `convoke run` starts it. Its ranks meet in the working folder, and
// listen on GLOO_ADDRESS, or else on loopback.
#include <gloo/allreduce.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>
#include <thread>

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

void allreduce_sum(std::span<float> values) { allreduce(values, gloo::sum<float>); }
void allreduce_max(std::span<double> values) { allreduce(values, gloo::max<double>); }

}  // namespace library
