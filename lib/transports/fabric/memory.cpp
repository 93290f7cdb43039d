#include "transports/fabric/memory.hpp"

#include <sys/resource.h>

#include <cstring>
#include <mutex>
#include <set>

#include "base/aligned_buffer.hpp"
#include "base/error.hpp"
#include "base/log.hpp"

namespace convoke::fabric {

// A registration is closed by its Pin or by its Registrar, whichever ends first, on any thread.
struct OpenPins {
  void close(fid_mr* registration) {
    const std::lock_guard lock(mutex);
    // A forked child must not close its parent's registrations.
    if (registrations.erase(registration) > 0 && generation == os::fork_generation()) {
      fi_close(&registration->fid);
    }
  }

  const uint32_t generation = os::fork_generation();
  std::mutex mutex;
  std::set<fid_mr*> registrations;
};

// A registration, or the reason why there is none.
class Pin {
 public:
  Pin(std::shared_ptr<OpenPins> open, std::span<const std::byte> bytes)
      : open_(std::move(open)), bytes_(bytes) {}
  Pin(const Pin&) = delete;
  ~Pin() { open_->close(registration_); }

  void adopt(Owned<fid_mr> registration) {
    const std::lock_guard lock(open_->mutex);
    open_->registrations.insert(registration.get());
    descriptor = fi_mr_desc(registration.get());
    registration_ = registration.release();
  }

  bool holds(std::span<const std::byte> bytes) const {
    const std::less_equal<> not_after;
    return not_after(bytes_.data(), bytes.data()) &&
           not_after(bytes.data() + bytes.size(), bytes_.data() + bytes_.size());
  }

  void* descriptor = nullptr;
  std::string problem;

 private:
  std::shared_ptr<OpenPins> open_;
  std::span<const std::byte> bytes_;
  fid_mr* registration_ = nullptr;
};

namespace {

std::string memlock_advice() {
  rlimit limit = {};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return "";
  return text("; the memlock limit is {} KiB, which `ulimit -l unlimited` lifts",
              limit.rlim_cur / 1024);
}

}  // namespace

Registrar::Registrar(const fi_info& info, fid_domain& domain, fid_ep& endpoint)
    : domain_(domain),
      endpoint_(endpoint),
      mode_(info.domain_attr->mr_mode),
      reaches_gpus_((info.caps & FI_HMEM) != 0),
      provider_(info.fabric_attr->prov_name),
      open_(std::make_shared<OpenPins>()) {}

Registrar::~Registrar() {
  close_all();
  const std::lock_guard lock(open_->mutex);
  open_->registrations.clear();  // so that no Pin calls fi_close after the domain is closed
}

std::optional<Registrar::Access> Registrar::access(std::span<const std::byte> bytes) {
  for (const std::weak_ptr<Pin>& entry : gpu_pins_) {
    const std::shared_ptr<Pin> pin = entry.lock();
    if (pin && pin->holds(bytes)) return Access{pin->descriptor, pin};
  }
  if (!pins_host_memory()) return Access{};

  const std::shared_ptr<Region> region = find_region(bytes.data(), bytes.size());
  if (!region) return std::nullopt;
  const std::shared_ptr<Pin> pin = pin_of(*region);
  if (!pin->problem.empty()) return std::nullopt;
  return Access{pin->descriptor, pin};
}

Registrar::Access Registrar::access_own(std::span<std::byte> bytes) {
  if (!pins_host_memory()) return {};
  const std::shared_ptr<Pin> pin = make_pin(bytes, nullptr);
  if (!pin->problem.empty()) throw Error(CONVOKE_ERROR_SYSTEM, pin->problem);
  return {pin->descriptor, pin};
}

std::string Registrar::admit(Region& region) {
  if (!reaches_gpus_) {
    return text("libfabric's provider {} offers no FI_HMEM here, so it cannot reach a GPU's memory",
                provider_);
  }
  const std::shared_ptr<Pin> pin = pin_of(region);
  std::erase_if(gpu_pins_,
                [&](const auto& entry) { return entry.expired() || entry.lock() == pin; });
  if (pin->problem.empty()) gpu_pins_.push_back(pin);
  return pin->problem;
}

void Registrar::close_all() {
  const std::lock_guard lock(open_->mutex);
  std::erase_if(open_->registrations, [](fid_mr* entry) { return fi_close(&entry->fid) == 0; });
}

std::shared_ptr<Pin> Registrar::pin_of(Region& region) {
  return region.attachment(open_.get(), [&] {
    return make_pin(region.bytes, region.device ? &*region.device : nullptr);
  });
}

std::shared_ptr<Pin> Registrar::make_pin(std::span<std::byte> bytes, const DevicePages* device) {
  auto pin = std::make_shared<Pin>(open_, bytes);
  try {
    pin->adopt(register_bytes(bytes, device));
  } catch (const Error& error) {
    pin->problem = error.message + (device == nullptr ? memlock_advice() : "");
    log(CONVOKE_LOG_DEBUG, "{} bytes stay unregistered: {}", bytes.size(), pin->problem);
  }
  return pin;
}

Owned<fid_mr> Registrar::register_bytes(std::span<std::byte> bytes, const DevicePages* device) {
  const iovec range = {bytes.data(), bytes.size()};
  WithRoom<fi_mr_attr> request;
  request.fields.mr_iov = &range;
  request.fields.iov_count = 1;
  request.fields.access = FI_SEND | FI_RECV;
  if ((mode_ & FI_MR_PROV_KEY) == 0) request.fields.requested_key = ++last_key_;
  if (device != nullptr) {
    request.fields.iface = static_cast<fi_hmem_iface>(device->fabric_interface);
    // The union starts with an int for every vendor.
    std::memcpy(&request.fields.device, &device->ordinal, sizeof device->ordinal);
  }
  Owned<fid_mr> registration = open<fid_mr>(
      device != nullptr ? "register a GPU's memory" : "register memory",
      [&](fid_mr** made) { return fi_mr_regattr(&domain_, &request.fields, 0, made); });
  if (binds_to_endpoint()) {
    check(fi_mr_bind(registration.get(), &endpoint_.fid, 0), "bind memory to its endpoint");
    check(fi_mr_enable(registration.get()), "enable registered memory");
  }
  if ((mode_ & FI_MR_MMU_NOTIFY) != 0) {
    check(fi_mr_refresh(registration.get(), &range, 1, 0), "refresh registered memory");
  }
  return registration;
}

BufferPool::BufferPool(Registrar& registrar, size_t buffer_bytes, size_t buffers_per_chunk)
    : registrar_(registrar),
      stride_(round_up(buffer_bytes, kCacheLine)),
      buffers_per_chunk_(buffers_per_chunk) {}

Buffer BufferPool::take() {
  if (free_.empty()) grow();
  Buffer buffer(free_.back(), {this});
  free_.pop_back();
  return buffer;
}

// A chunk has its pages to itself, since a forked child may lose those that are registered.
void BufferPool::grow() {
  Chunk chunk = {os::Mapping::anonymous(stride_ * buffers_per_chunk_)};
  chunk.access = registrar_.access_own({chunk.pages.data(), chunk.pages.size()});
  for (size_t i = 0; i < buffers_per_chunk_; ++i) {
    chunk.slots.push_back({chunk.pages.data() + i * stride_, chunk.access.descriptor});
  }
  free_.reserve((chunks_.size() + 1) * buffers_per_chunk_);
  for (Slot& slot : chunks_.emplace_back(std::move(chunk)).slots) free_.push_back(&slot);
}

}  // namespace convoke::fabric
