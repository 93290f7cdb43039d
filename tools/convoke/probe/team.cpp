#include "probe/team.hpp"

#include <numeric>

namespace convoke::tool::probe {

Team::Team(convoke_comm* comm, std::optional<int> hub) : comm_(comm), hub_(hub) {
  if (hub) messages_ = duplicate_comm(comm);
}

void Team::barrier() const {
  if (!hub_) return require(convoke_barrier(comm_, nullptr));
  broadcast(gather(""));
}

std::string Team::gather(const std::string& own) const {
  std::string all;
  if (hub_) {
    for (int from = 0; from < size(); ++from) all += hand_over(own, from, *hub_);
    return hand_over(all, *hub_, 0);
  }
  const size_t bytes = own.size();
  std::vector<size_t> sizes(size());
  require(convoke_gather(comm_, &bytes, sizes.data(), 1, CONVOKE_UINT64, 0, nullptr));
  all.resize(std::accumulate(sizes.begin(), sizes.end(), size_t{0}));
  require(convoke_gatherv(comm_, own.data(), bytes, all.data(), sizes.data(), nullptr,
                          CONVOKE_UINT8, 0, nullptr));
  return all;
}

std::string Team::broadcast(std::string bytes) const {
  if (hub_) {
    bytes = hand_over(bytes, 0, *hub_);
    if (rank() != *hub_) return receive(*hub_);
    for (int to = 0; to < size(); ++to) hand_over(bytes, *hub_, to);
    return bytes;
  }
  uint64_t count = bytes.size();
  require(convoke_broadcast(comm_, &count, 1, CONVOKE_UINT64, 0, nullptr));
  bytes.resize(count);
  require(convoke_broadcast(comm_, bytes.data(), count, CONVOKE_UINT8, 0, nullptr));
  return bytes;
}

// `to` gets the bytes of `from`, and any other rank gets none.
std::string Team::hand_over(std::string bytes, int from, int to) const {
  if (rank() == to) return from == to ? std::move(bytes) : receive(from);
  if (rank() == from) send(bytes, to);
  return "";
}

void Team::send(const std::string& bytes, int to) const {
  const uint64_t count = bytes.size();
  require(convoke_send(messages_.get(), &count, 1, CONVOKE_UINT64, to, 0, nullptr));
  require(convoke_send(messages_.get(), bytes.data(), count, CONVOKE_UINT8, to, 0, nullptr));
}

std::string Team::receive(int from) const {
  uint64_t count = 0;
  require(convoke_recv(messages_.get(), &count, 1, CONVOKE_UINT64, from, 0, nullptr, nullptr));
  std::string bytes(count, 0);
  require(
      convoke_recv(messages_.get(), bytes.data(), count, CONVOKE_UINT8, from, 0, nullptr, nullptr));
  return bytes;
}

}  // namespace convoke::tool::probe
