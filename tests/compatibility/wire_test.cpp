// What ranks must agree on, against the sample that is kept for this version of the wire. If this
// fails, raise kWireVersion and run it with UPDATE_BASELINE=1.
#include "base/wire.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "algorithms/decision.hpp"
#include "base/random.hpp"
#include "network/dial.hpp"
#include "progress/collective_lane.hpp"
#include "rendezvous/records.hpp"
#include "support/catch.hpp"

namespace convoke {
namespace {

std::string describe_start_up() {
  const network::HostAddresses host = {.advertised = {{"gateway", 80}}};
  const auto job =
      std::make_shared<rendezvous::JobDescription>(rendezvous::JobDescription{7, "key"});
  job->addresses.add(network::encode_peer({{"node-b", 4121, TransportSet::all(), {"host", "rank"}},
                                           "name",
                                           50000,
                                           "key",
                                           std::make_shared<network::HostAddresses>(host)}));
  const rendezvous::Announcement announcement = {"id", kWireVersion, 4, "channel", 1};
  return text("greeting {}\nclaim {}\nannouncement {}\njob {}\n",
              to_hex(network::Greeting{.job = 7, .listener = 1}.encode()),
              to_hex(serialize(network::Claim{{1, {false, 7}}, 2, 3})),
              to_hex(serialize(announcement)), to_hex(rendezvous::encode_message(job)));
}

std::string describe_signature() {
  CollectiveTask task;
  task.call = {7, 1024, 0, 0, Operation::allreduce, CONVOKE_FLOAT32, CONVOKE_SUM};
  task.fingerprint = task.call.fingerprint();
  return text("signature {:016x}\n", task.signature());
}

// Only what a peer can see: the order of the messages and their blocks, and of the terms of each
// reduction.
uint64_t digest_of(const Schedule& schedule, uint64_t digest) {
  for (const Stage& stage : schedule.stages()) {
    digest = mix(digest, schedule.parts());
    for (const Step& step : stage) {
      for (const Range& block : step.blocks.one_by_one()) digest = mix(digest, block.first);
      for (const int peer : step.peers) digest = mix(digest, peer);
      for (const Operand& source : step.sources) digest = mix(digest, source.peer);
    }
  }
  return digest;
}

// Ranks share their prices at creation, so the usual ones may change without a new wire.
Tuning fixed_tuning() {
  const Prices near{.round = 300'000,
                    .exchange = 30'000,
                    .message = 15'000,
                    .byte = 80,
                    .unshared_byte = 8,
                    .staged_byte = 30};
  const Prices far{.round = 6'000'000,
                   .exchange = 5'000'000,
                   .message = 100'000,
                   .byte = 160,
                   .contended_byte = 40,
                   .link_byte = 320,
                   .least_window = 1 << 22};
  return {near, near, near, far, far, far, {5'000'000, 0}, {5'000'000, 200'000}};
}

std::string describe_choices(const std::vector<int>& host_of_rank, int ranks_per_cpu = 1) {
  Layout layout{.host_of_rank = host_of_rank, .tuning = fixed_tuning()};
  layout.ranks_per_cpu = ranks_per_cpu;
  layout.numa_node_of_rank = layout.rack_of_rank = std::vector<int>(host_of_rank.size());
  const DecisionTable table(layout, "");
  std::string lines;
  for (size_t index = 0; index < kScheduledOperations; ++index) {
    const auto operation = static_cast<Operation>(index);
    uint64_t digest = 0;
    for (uint64_t bytes = 1; bytes < uint64_t{1} << 32; bytes *= 2) {
      const Algorithm& algorithm = table.choose(operation, bytes, false);
      const auto [tile_bytes, message_bytes, lag] = table.model().tiling(algorithm);
      digest = mix(mix(mix(mix(digest, algorithm.name), tile_bytes), message_bytes), lag);
      for (int rank = 0; rank < layout.size(); ++rank) {
        digest = digest_of(algorithm.schedule({rank, layout.size(), 0, &table.shape()}), digest);
      }
    }
    lines += text("{} ranks, {} hosts, {} {:016x}\n", layout.size(), host_of_rank.back() + 1,
                  name_of(operation), digest);
  }
  return lines;
}

TEST_CASE("the wire is that of its version") {
  const std::string today =
      text("tuning {} bytes\n", encode(Tuning()).size()) + describe_start_up() +
      describe_signature() + describe_choices({0, 0, 0}) + describe_choices({0, 1, 1, 2, 2, 2, 3}) +
      describe_choices(std::vector<int>(8), 4) + describe_choices(std::vector<int>(16), 8);
  const std::string path = text("{}/wire-{}.txt", SAMPLES, kWireVersion);
  if (std::getenv("UPDATE_BASELINE") != nullptr) {
    const bool could_write_the_sample = (std::ofstream(path) << today).good();
    REQUIRE(could_write_the_sample);
  }
  std::ostringstream kept;
  kept << std::ifstream(path).rdbuf();
  CHECK(today == kept.str());
}

}  // namespace
}  // namespace convoke
