// The transport over libfabric: when it is offered, and how two ranks come to have a channel.
#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/name_filter.hpp"
#include "base/parse.hpp"
#include "base/wire.hpp"
#include "network/sockets.hpp"
#include "topology/nearness.hpp"
#include "transports/fabric/channel.hpp"
#include "transports/rdma.hpp"

namespace convoke::fabric {
namespace {

class Attempt final : public PairAttempt {
 public:
  Attempt(Endpoint& endpoint, const LaneShape& shape, int peer, bool software)
      : endpoint_(endpoint),
        software_(software),
        largest_message_(shape.largest_message),
        channel_(std::make_unique<FabricChannel>(endpoint, shape, peer)) {}

  bool takes_socket_route() const override { return software_; }

  std::string address() const override {
    return WireWriter()
        .put_string(dialect())
        .put_string(endpoint_.name())
        .put(channel_->key())
        .put<uint64_t>(endpoint_.largest_transfer())
        .bytes();
  }

  void connect(std::string_view peer_address) override {
    WireReader reader(peer_address);
    if (const std::string_view theirs = reader.get_string(); theirs != dialect()) {
      fail(CONVOKE_ERROR_SYSTEM,
           "libfabric uses {}, but the peer's uses {}; give every rank the same libfabric and the "
           "same FI_PROVIDER",
           dialect(), parse::printable(theirs));
    }
    const std::string name(reader.get_string());
    const auto key = reader.get<uint32_t>();
    const size_t largest = std::min<size_t>(reader.get<uint64_t>(), endpoint_.largest_transfer());
    if (largest < sizeof(Packet)) {
      fail(CONVOKE_ERROR_UNSUPPORTED, "the provider's messages hold only {} bytes", largest);
    }
    channel_->connect({endpoint_.add_peer(name), key, largest});
  }

  bool prove() override { return channel_->prove(); }

  std::unique_ptr<Channel> finish(std::shared_ptr<network::LaneSocket> socket) override {
    channel_->watch(std::move(socket));
    return std::move(channel_);
  }

 private:
  // Endpoints can talk only if this is equal.
  std::string dialect() const {
    const fi_info& info = endpoint_.info();
    return text("provider {} (protocol {}, address format {}, messages of {} bytes)",
                info.fabric_attr->prov_name, info.ep_attr->protocol, info.addr_format,
                largest_message_);
  }

  Endpoint& endpoint_;
  const bool software_;
  const size_t largest_message_;
  std::unique_ptr<FabricChannel> channel_;
};

class FabricTransport final : public RdmaTransport {
 public:
  explicit FabricTransport(const LaneShape& shape)
      : shape_(shape), devices_(usable_devices(shape.rdma)) {
    if (!devices_[0].traits.software) put_nearest_first();
  }

  std::unique_ptr<PairAttempt> attempt(int peer, const Connection& connection) override {
    const Device& device = device_for(connection.socket->fd());
    if (connection.tls && !device.traits.is_always_rdma()) {
      fail(CONVOKE_ERROR_UNSUPPORTED,
           "libfabric's provider {} may send plain text between hosts without RDMA; set "
           "CONVOKE_ENCRYPTION=off on every rank to allow that",
           device.provider);
    }
    log(CONVOKE_LOG_DEBUG, "rank {} tries libfabric {}, provider {}, on {} for rank {}",
        shape_.rank, describe_version(Library::get().version()), device.provider, device.name,
        peer);
    Endpoint& endpoint = endpoints_.try_emplace(&device, device, shape_).first->second;
    return std::make_unique<Attempt>(endpoint, shape_, peer, device.traits.software);
  }

 private:
  void put_nearest_first() {
    std::vector<std::string> names;
    for (const Device& device : devices_) {
      if (std::ranges::count(names, device.name) == 0) names.push_back(device.name);
    }
    names = topology::nearest_first(std::move(names), shape_.rank);
    std::ranges::stable_sort(
        devices_, {}, [&](const Device& device) { return std::ranges::find(names, device.name); });
  }

  // A provider that runs over the kernel's network goes the way that the pair's socket has found,
  // which obeys CONVOKE_INTERFACES.
  const Device& device_for(int socket) const {
    const network::IpAddress own = network::own_end(socket).address;
    if (!devices_[0].traits.software || own == network::IpAddress{}) return devices_[0];
    return *std::ranges::max_element(devices_, {}, [&](const Device& device) {
      const network::IpAddress address = device.address.value_or(network::IpAddress{});
      return std::tuple(address == own, address.is_loopback() == own.is_loopback(),
                        address.is_v4() == own.is_v4());
    });
  }

  const LaneShape shape_;
  std::vector<Device> devices_;
  std::map<const Device*, Endpoint> endpoints_;
};

constexpr char kOnlyByName[] =
    "it is for EFA, Slingshot and Omni-Path, unless CONVOKE_TRANSPORTS names it";

std::string obstacle(const RdmaOptions& options, bool named) try {
  if (!named && !has_native_hardware()) return text("{}, and this host has none", kOnlyByName);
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
