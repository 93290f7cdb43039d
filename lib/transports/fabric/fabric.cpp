// The transport over libfabric: when it is offered, and how two ranks set up a channel.
#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/name_filter.hpp"
#include "base/parse.hpp"
#include "base/wire.hpp"
#include "network/sockets.hpp"
#include "topology/nearness.hpp"
#include "transports/fabric/multirail.hpp"
#include "transports/rdma.hpp"
#include "transports/rdma_hardware.hpp"

namespace convoke::fabric {
namespace {

// For each set of endpoints that some pair uses, one handle for all their alarms.
using AlarmLists = std::map<std::vector<Endpoint*>, os::WatchList>;

class Attempt final : public PairAttempt {
 public:
  Attempt(std::vector<Endpoint*> endpoints, AlarmLists& alarms, const LaneShape& shape, int peer)
      : endpoints_(std::move(endpoints)), alarms_(alarms), largest_message_(shape.largest_message) {
    for (Endpoint* endpoint : endpoints_) {
      rails_.push_back(std::make_unique<FabricChannel>(*endpoint, shape, peer));
    }
  }

  bool takes_socket_route() const override { return endpoints_[0]->traits().software; }

  std::string address() const override {
    WireWriter writer;
    writer.put_string(dialect());
    for (size_t rail = 0; rail < rails_.size(); ++rail) {
      writer.put_string(endpoints_[rail]->name()).put(rails_[rail]->key());
      writer.put<uint64_t>(endpoints_[rail]->largest_transfer());
    }
    return writer.bytes();
  }

  // The pair has as many rails as the end with fewer NICs.
  bool connect(std::string_view peer_address) override {
    WireReader reader(peer_address);
    if (const std::string_view theirs = reader.get_string(); theirs != dialect()) {
      fail(CONVOKE_ERROR_SYSTEM,
           "libfabric uses {}, but the peer's uses {}; give every rank the same libfabric and the "
           "same FI_PROVIDER",
           dialect(), parse::printable(theirs));
    }
    size_t count = 0;
    do {
      rails_[count]->connect(read_route(reader, *endpoints_[count]));
    } while (++count < rails_.size() && reader.remaining() > 0);
    rails_.resize(count);
    endpoints_.resize(count);
    return true;
  }

  bool prove() override {
    return std::ranges::count_if(rails_, &FabricChannel::prove) == std::ssize(rails_);
  }

  std::unique_ptr<Channel> finish(std::shared_ptr<network::LaneSocket> socket) override {
    for (const auto& rail : rails_) rail->watch(socket);
    if (rails_.size() == 1) return std::move(rails_[0]);
    const auto [entry, is_new] = alarms_.try_emplace(endpoints_);
    for (Endpoint* endpoint : endpoints_) {
      if (is_new) entry->second.add(endpoint->alarm().handle().fd);
    }
    return join_rails(std::move(rails_), entry->second);
  }

 private:
  static FabricChannel::Route read_route(WireReader& reader, Endpoint& endpoint) {
    const std::string name(reader.get_string());
    const auto key = reader.get<uint32_t>();
    const size_t largest = std::min<size_t>(reader.get<uint64_t>(), endpoint.largest_transfer());
    if (largest < sizeof(Packet)) {
      fail(CONVOKE_ERROR_UNSUPPORTED, "the provider's messages hold only {} bytes", largest);
    }
    return {endpoint.add_peer(name), key, largest};
  }

  // Endpoints can talk only if this is equal.
  std::string dialect() const {
    const fi_info& info = endpoints_[0]->info();
    return text("provider {} (protocol {}, address format {}, messages of {} bytes)",
                info.fabric_attr->prov_name, info.ep_attr->protocol, info.addr_format,
                largest_message_);
  }

  std::vector<Endpoint*> endpoints_;
  AlarmLists& alarms_;
  const size_t largest_message_;
  Rails rails_;  // one on each endpoint
};

class FabricTransport final : public RdmaTransport {
 public:
  explicit FabricTransport(const LaneShape& shape)
      : shape_(shape), devices_(usable_devices(shape.rdma)) {}

  std::unique_ptr<PairAttempt> attempt(int peer, const Connection& connection) override {
    const Device& best = devices_[0];
    if (connection.tls && !best.traits.is_always_rdma()) {
      fail(CONVOKE_ERROR_UNSUPPORTED,
           "libfabric's provider {} may send plain text between hosts without RDMA; set "
           "CONVOKE_ENCRYPTION=off on every rank to allow that",
           best.provider);
    }
    std::vector<Endpoint*> endpoints;
    for (const Device* device : best.traits.software
                                    ? std::vector{device_for(connection.socket->fd())}
                                    : nearest_devices()) {
      log(CONVOKE_LOG_DEBUG, "rank {} tries libfabric {}, provider {}, on {} for rank {}",
          shape_.rank, describe_version(Library::get().version()), device->provider, device->name,
          peer);
      endpoints.push_back(&endpoints_.try_emplace(device, *device, shape_).first->second);
    }
    return std::make_unique<Attempt>(std::move(endpoints), alarms_, shape_, peer);
  }

 private:
  // They are chosen once, since a lane polls only the endpoints of the pairs that it waits for.
  const std::vector<const Device*>& nearest_devices() {
    if (!nearest_.empty()) return nearest_;
    std::vector<std::string> names;
    for (const Device& device : devices_) {
      if (std::ranges::count(names, device.name) == 0) names.push_back(device.name);
    }
    const size_t most = devices_[0].traits.one_network ? kMostRails : 1;
    for (const std::string& name : topology::nearest_few(names, most, gpu_in_use(), shape_.rank)) {
      nearest_.push_back(&*std::ranges::find(devices_, name, &Device::name));
    }
    return nearest_;
  }

  // A provider that runs over the kernel's network takes the interface of the pair's socket, so
  // that it obeys CONVOKE_INTERFACES.
  const Device* device_for(int socket) const {
    const network::IpAddress own = network::own_end(socket).address;
    if (own == network::IpAddress{}) return devices_.data();
    return &*std::ranges::max_element(devices_, {}, [&](const Device& device) {
      const network::IpAddress address = device.address.value_or(network::IpAddress{});
      return std::tuple(address == own, address.is_loopback() == own.is_loopback(),
                        address.is_v4() == own.is_v4());
    });
  }

  const LaneShape shape_;
  const std::vector<Device> devices_;
  std::vector<const Device*> nearest_;
  std::map<const Device*, Endpoint> endpoints_;
  AlarmLists alarms_;
};

constexpr char kOnlyByName[] =
    "it is for EFA, Slingshot and Omni-Path, unless CONVOKE_TRANSPORTS names it";

std::string obstacle(const RdmaOptions& options, bool named) try {
  if (!named && native_fabric_devices().empty())
    return text("{}, and this host has none", kOnlyByName);
  const std::vector<Device> devices = usable_devices(options);
  if (named || devices[0].traits.native) return "";
  return text("{}, and libfabric offers only provider {}", kOnlyByName, devices[0].provider);
} catch (const Error& error) {
  return error.message;
}

std::vector<DeviceReport> report(const RdmaOptions& options) try {
  std::vector<DeviceReport> reports;
  const std::vector<Device> all = list_devices();
  for (const Device& device : all) {
    DeviceReport& entry = reports.emplace_back(DeviceReport{device.provider});
    entry.facts = {{"device", device.name},
                   {"libfabric", describe_version(Library::get().version())},
                   {"chosen", device.traits.native ? "by default" : "only by name"}};
    if (device.address) entry.facts.emplace_back("address", device.address->to_string());
    if (!name_filter::allows_port(options.devices, device.name, names_of(all))) {
      entry.problem = "CONVOKE_RDMA_DEVICES leaves it out";
    }
  }
  return reports;
} catch (const Error& error) {
  return {{.name = "libfabric", .problem = error.message}};
}

std::unique_ptr<RdmaTransport> make(const LaneShape& shape) {
  return std::make_unique<FabricTransport>(shape);
}

}  // namespace
}  // namespace convoke::fabric

const convoke::RdmaKind convoke::kFabric = {fabric::obstacle, fabric::make, fabric::report};
