// How an endpoint is opened, addressed and closed.
#include <rdma/fi_cm.h>

#include <algorithm>
#include <bit>
#include <random>

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/environment.hpp"
#include "transports/fabric/endpoint.hpp"
#include "transports/fabric/window.hpp"
#include "transports/rdma_hardware.hpp"

namespace convoke::fabric {
namespace {

// Enough for one peer's window, and the packets that manage it. The provider holds or retries more.
constexpr size_t kPostedPackets = kWindowMessages + 8;
constexpr size_t kPacketsPerChunk = 16;
constexpr size_t kLongestName = 1024;
constexpr Duration kLongestCancel = std::chrono::milliseconds(100);

// The option that lets a provider call the GPU's driver. The headers of libfabric 1.17 lack it.
constexpr int kMayCallGpuDriver = FI_OPT_XPU_TRIGGER + 1;

// A call to the GPU's driver may wait for a stream that itself waits for this transfer. False if
// the provider cannot do without such calls, or is too old to be told.
bool forbid_gpu_driver(fid_ep& endpoint, const fi_info& info) {
  if ((info.caps & FI_HMEM) == 0) return true;
  if (info.fabric_attr->api_version < FI_VERSION(1, 18)) return false;
  const bool permitted = false;
  return fi_setopt(&endpoint.fid, FI_OPT_ENDPOINT, kMayCallGpuDriver, &permitted,
                   sizeof permitted) != -FI_EOPNOTSUPP;
}

Info choose_info(const Device& device, const LaneShape& shape) {
  Info info = with_gpu_memory(device);
  if (!info) info = copy_of(device.info.get());
  const int tag_bits = std::bit_width(info->ep_attr->mem_tag_format);
  if (tag_bits != 0 && tag_bits < static_cast<int>(std::bit_width(body_tag(shape.size - 1)))) {
    fail(CONVOKE_ERROR_UNSUPPORTED, "provider {} has tags of {} bits, too few for {} ranks",
         device.provider, tag_bits, shape.size);
  }
  if (device.traits.over_tcp) info->tx_attr->op_flags = FI_INJECT_COMPLETE;  // see Endpoint::send
  return info;
}

Owned<fid_fabric> open_fabric(fi_info& info) {
  const Shield shield;
  return open<fid_fabric>("open its fabric", [&](fid_fabric** made) {
    return Library::get().fabric(info.fabric_attr, made, nullptr);
  });
}

Owned<fid_domain> open_domain(fid_fabric& fabric, fi_info& info) {
  const Shield shield;
  return open<fid_domain>(text("open {}", info.domain_attr->name), [&](fid_domain** made) {
    return fi_domain(&fabric, &info, made, nullptr);
  });
}

Owned<fid_av> open_addresses(fid_domain& domain, const fi_info& info) {
  WithRoom<fi_av_attr> request;
  request.fields.type = info.domain_attr->av_type;
  return open<fid_av>("open an address vector", [&](fid_av** made) {
    return fi_av_open(&domain, &request.fields, made, nullptr);
  });
}

// RxM over verbs crashes if an endpoint closes over a message that it has not looked at yet.
void drop_completions(fid_cq* queue) {
  constexpr int kMost = 4096;  // a peer may go on sending
  WithRoom<fi_cq_err_entry> entry;
  ssize_t count = 1;
  for (int dropped = 0; count > 0 && dropped < kMost; ++dropped) {
    count = fi_cq_read(queue, &entry.fields, 1);
    if (count == -FI_EAVAIL) count = fi_cq_readerr(queue, &entry.fields, 0);
  }
}

}  // namespace

Endpoint::Endpoint(const Device& device, const LaneShape& shape)
    : traits_(device.traits),
      nic_(device.name),
      info_(choose_info(device, shape)),
      fabric_(open_fabric(*info_)),
      domain_(open_domain(*fabric_, *info_)),
      addresses_(open_addresses(*domain_, *info_)),
      queue_(open_queue()),
      endpoint_(open_endpoint()),
      registrar_(*info_, *domain_, *endpoint_),
      largest_transfer_(info_->ep_attr->max_msg_size),
      packets_(registrar_, sizeof(Packet) + kLargestInline, kPacketsPerChunk),
      bodies_(registrar_, shape.largest_message, 1) {
  // A body that is copied must fit its buffer.
  if (registrar_.pins_host_memory() || traits_.peer_reads_source) {
    largest_transfer_ = std::min(largest_transfer_, shape.largest_message);
  }
  try {
    // Half of the provider's queue is left for bodies.
    const size_t count = std::clamp<size_t>(info_->rx_attr->size / 2, 1, kPostedPackets);
    for (size_t i = 0; i < count; ++i) {
      unposted_.push_back(&operations_.emplace_back(Operation{.buffer = packets_.take()}));
    }
    post_packet_buffers();
  } catch (...) {
    shut();
    throw;
  }
}

Owned<fid_cq> Endpoint::open_queue() {
  WithRoom<fi_cq_attr> request;
  request.fields.format = FI_CQ_FORMAT_MSG;
  request.fields.wait_obj = FI_WAIT_FD;
  const auto make = [&](fid_cq** made) {
    return fi_cq_open(domain_.get(), &request.fields, made, nullptr);
  };
  if (fid_cq* made = nullptr; traits_.wakes_sleepers && make(&made) == 0) {
    Owned<fid_cq> queue(made);
    if (fi_control(&queue->fid, FI_GETWAIT, &wait_object_) == 0) {
      alarm_.watch_provider(wait_object_);
      return queue;
    }
  }
  wait_object_ = -1;
  request.fields.wait_obj = FI_WAIT_NONE;
  return open<fid_cq>("open a completion queue", make);
}

Owned<fid_ep> Endpoint::open_endpoint() {
  // RxM cuts a message of 16 to 128 KiB into segments, and loops for ever if the connection closes
  // between two of them (rxm_close_conn in libfabric 1.17 and 2.0). A rendezvous is safe.
  if (std::string_view(info_->fabric_attr->prov_name).ends_with("ofi_rxm")) {
    os::set_environment_default("FI_OFI_RXM_SAR_LIMIT", "0");
  }
  const Shield shield;
  Owned<fid_ep> endpoint = open<fid_ep>("open an endpoint", [&](fid_ep** made) {
    return fi_endpoint(domain_.get(), info_.get(), made, nullptr);
  });
  needs_gpu_driver_ = !forbid_gpu_driver(*endpoint, *info_);
  check(fi_ep_bind(endpoint.get(), &addresses_->fid, 0), "bind an address vector");
  check(fi_ep_bind(endpoint.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "bind a completion queue");
  check(fi_enable(endpoint.get()), "enable an endpoint");
  return endpoint;
}

std::string Endpoint::name() const {
  if (!endpoint_) fail(CONVOKE_ERROR_SYSTEM, "the libfabric endpoint has been closed");
  std::string name(kLongestName, '\0');
  size_t size = name.size();
  check(fi_getname(&endpoint_->fid, name.data(), &size), "name its endpoint");
  return name.substr(0, size);
}

fi_addr_t Endpoint::add_peer(const std::string& name) {
  // The provider is told no length, so it must find all that it may read.
  std::string padded = name;
  padded.resize(kLongestName + 1);
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  const int inserted = fi_av_insert(addresses_.get(), padded.data(), 1, &peer, 0, nullptr);
  check(inserted == 0 ? -FI_EADDRNOTAVAIL : inserted, "add the peer's address");
  return peer;
}

// Keys are random, so that a packet for an earlier owner of this address finds no listener.
uint32_t Endpoint::listen(Listener& listener) {
  std::random_device random;
  uint32_t key = random();
  while (!listeners_.emplace(key, &listener).second) key = random();
  return key;
}

std::string Endpoint::admit(Region& region) {
  if (!endpoint_) return "the libfabric endpoint has been closed";
  if (needs_gpu_driver_) {
    return text("libfabric's provider {} would call the GPU's driver, which can deadlock",
                info_->fabric_attr->prov_name);
  }
  const std::string obstacle = region.device ? gpudirect_obstacle(nic_, *region.device) : "";
  return obstacle.empty() ? registrar_.admit(region) : obstacle;
}

// As far as the provider can. Each ends with a completion, of one kind or the other.
void Endpoint::cancel_operations() {
  size_t awaited = 0;
  for (Operation& operation : operations_) {
    if (operation.pending && fi_cancel(&endpoint_->fid, &operation.context) == 0) ++awaited;
  }
  for (const Time limit = from_now(kLongestCancel); awaited > 0 && Clock::now() < limit;) {
    WithRoom<fi_cq_err_entry> entry;
    ssize_t count = fi_cq_read(queue_.get(), &entry.fields, 1);
    if (count == -FI_EAVAIL) count = fi_cq_readerr(queue_.get(), &entry.fields, 0);
    if (count > 0) --awaited;
  }
}

// Memory stays registered while operations may use it, unless it would hold the endpoint open.
void Endpoint::shut() {
  if (!endpoint_) return;
  if (registrar_.binds_to_endpoint()) cancel_operations();
  drop_completions(queue_.get());
  if (registrar_.binds_to_endpoint()) registrar_.close_all();
  const int result = fi_close(&endpoint_.release()->fid);
  registrar_.close_all();
  if (result != 0) {
    log(CONVOKE_LOG_WARNING,
        "libfabric cannot close an endpoint, and may still use a failed call's buffers: {}",
        explain(result));
  }
  if (wait_object_ >= 0) alarm_.ignore_provider(std::exchange(wait_object_, -1));
}

}  // namespace convoke::fabric
