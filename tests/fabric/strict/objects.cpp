// The strict library's operations. Those that it lacks are null, so that using one crashes.
#include <dlfcn.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "rules.hpp"

StrictRecord strict_record;

namespace strict {
namespace {

const bool is_efa = std::getenv("STRICT_EFA") != nullptr;
const std::string_view prefix = is_efa ? "efa;" : "strict;";
constexpr uint32_t kEfaVersion = FI_VERSION(1, 18);
constexpr int kCudaApiPermitted = 10;
constexpr int kMemoryModes = FI_MR_LOCAL | FI_MR_ENDPOINT;

std::mutex mutex;  // of the rules' state
using Lock = std::lock_guard<std::mutex>;

void* find_real(const char* name) {
  static void* const library = dlopen(std::getenv("STRICT_LIBFABRIC"), RTLD_NOW);
  demand(library != nullptr && dlsym(library, name) != nullptr, "STRICT_LIBFABRIC is no libfabric");
  return dlsym(library, name);
}
#define REAL(function) reinterpret_cast<decltype(&(function))>(find_real(#function))

void rename(char*& name, const std::string& to) {
  std::free(std::exchange(name, strdup(to.c_str())));
}

// The entry as the real provider knows it.
auto undisguised(const fi_info* info) {
  fi_info* copy = REAL(fi_dupinfo)(info);
  copy->caps &= ~FI_HMEM;
  copy->mode &= ~FI_CONTEXT2;
  copy->domain_attr->mr_mode &= ~kMemoryModes;
  copy->fabric_attr->api_version = std::min(copy->fabric_attr->api_version, REAL(fi_version)());
  char*& name = copy->fabric_attr->prov_name;
  if (name != nullptr) rename(name, name + prefix.size());
  return std::unique_ptr<fi_info, decltype(&fi_freeinfo)>(copy, REAL(fi_freeinfo));
}

template <class Object>
int close_object(fid* face) {
  const std::unique_ptr<Object> object(&Object::of(face));
  return fi_close(&object->real->fid);
}

template <class Object>
fi_ops closing_ops = {.size = sizeof(fi_ops), .close = close_object<Object>};

// ---- Memory ----

int close_memory(fid* face) {
  const Lock lock(mutex);
  const std::unique_ptr<Memory> memory(&Memory::of(face));
  if (Endpoint* endpoint = memory->endpoint) {
    endpoint->bound.erase(memory.get());
    for (const auto& [context, used] : endpoint->pending)
      endpoint->must_close |= used == memory.get();
    if (endpoint->must_close) ++strict_record.closed_while_used;
  }
  memory->domain->keys.erase(memory->key);
  --strict_record.open_registrations;
  return 0;
}

int bind_memory(fid* face, fid* endpoint, uint64_t) {
  const Lock lock(mutex);
  Memory::of(face).endpoint = &Endpoint::of(endpoint);
  Endpoint::of(endpoint).bound.insert(&Memory::of(face));
  return 0;
}

int enable_memory(fid* face, int command, void*) {
  demand(command == FI_ENABLE && Memory::of(face).endpoint != nullptr,
         "FI_MR_ENDPOINT: memory was enabled before it was bound");
  Memory::of(face).enabled = true;
  return 0;
}

fi_ops memory_ops = {sizeof(fi_ops), close_memory, bind_memory, enable_memory};

int register_memory(fid* face, const fi_mr_attr* request, uint64_t, fid_mr** made) {
  const Lock lock(mutex);
  Domain& domain = Domain::of(face);
  if (request->mr_iov->iov_len > strict_record.largest_registration) return -FI_ENOMEM;
  if (!domain.keys.insert(request->requested_key).second) return -FI_ENOKEY;
  if (request->iface != FI_HMEM_SYSTEM) {
    demand(domain.reaches_gpus && request->iface == FI_HMEM_CUDA, "FI_HMEM was not asked for");
    strict_record.last_gpu = request->device.cuda;
  }
  auto* memory = new Memory{{}, &domain, *request->mr_iov, request->access};
  memory->fid.ops = &memory_ops;
  memory->mem_desc = memory;
  memory->key = request->requested_key;
  ++strict_record.open_registrations;
  *made = memory;
  return 0;
}

// ---- Endpoints and their queues ----

ssize_t post(fid_ep* face, iovec bytes, void* descriptor, uint64_t tag, uint64_t access,
             void* context, auto forward) {
  const Lock lock(mutex);
  Endpoint& endpoint = Endpoint::of(face);
  if (!endpoint.admit(bytes, descriptor, tag, access, context)) return -FI_EAGAIN;
  const ssize_t result = forward(endpoint.real);
  if (result == 0) endpoint.begin(bytes, descriptor, context);
  return result;
}

ssize_t receive(fid_ep* face, void* data, size_t size, void* descriptor, fi_addr_t source,
                uint64_t tag, uint64_t ignored, void* context) {
  return post(face, {data, size}, descriptor, tag, FI_RECV, context, [&](fid_ep* real) {
    return fi_trecv(real, data, size, nullptr, source, tag, ignored, context);
  });
}

ssize_t send(fid_ep* face, const fi_msg_tagged* message, uint64_t flags) {
  demand(message->iov_count == 1, "a message has more parts than iov_limit");
  demand((flags & FI_TRANSMIT_COMPLETE) != 0, "a send may complete before it has been delivered");
  fi_msg_tagged plain = *message;
  plain.desc = nullptr;
  return post(face, *message->msg_iov, *message->desc, message->tag, FI_SEND, message->context,
              [&](fid_ep* real) { return fi_tsendmsg(real, &plain, flags); });
}

int close_endpoint(fid* face) {
  const Lock lock(mutex);
  const Endpoint& endpoint = Endpoint::of(face);
  demand(endpoint.bound.empty(), "FI_MR_ENDPOINT: an endpoint was closed before its memory");
  for (const auto& [context, memory] : endpoint.pending) Endpoint::check_scribble(context);
  return close_object<Endpoint>(face);
}

int bind_endpoint(fid* face, fid* other, uint64_t flags) {
  if (other->fclass == FI_CLASS_CQ) {
    Queue::of(other).endpoint = &Endpoint::of(face);
    other = &Queue::of(other).real->fid;
  }
  return fi_ep_bind(Endpoint::of(face).real, other, flags);
}

int control_endpoint(fid* face, int command, void* argument) {
  demand(!Endpoint::of(face).may_call_gpu_driver, "EFA: an endpoint may call the GPU's driver");
  return fi_control(&Endpoint::of(face).real->fid, command, argument);
}

int set_option(fid* face, int level, int name, const void* value, size_t size) {
  if (level != FI_OPT_ENDPOINT || name != kCudaApiPermitted) return -FI_ENOPROTOOPT;
  demand(size == sizeof(bool), "FI_OPT_CUDA_API_PERMITTED is a bool");
  Endpoint::of(face).may_call_gpu_driver = *static_cast<const bool*>(value);
  return strict_record.needs_gpu_driver ? -FI_EOPNOTSUPP : 0;
}

ssize_t cancel(fid* face, void* context) {
  return strict_record.cancels ? fi_cancel(&Endpoint::of(face).real->fid, context) : -FI_ENOSYS;
}

int name_endpoint(fid* face, void* name, size_t* size) {
  return fi_getname(&Endpoint::of(face).real->fid, name, size);
}

int open_endpoint(fid_domain* face, fi_info* info, fid_ep** made, void* context) {
  static fi_ops ops = {sizeof(fi_ops), close_endpoint, bind_endpoint, control_endpoint};
  static fi_ops_cm naming = {.size = sizeof naming, .getname = name_endpoint};
  static fi_ops_tagged tagged = {.size = sizeof tagged, .recv = receive, .sendmsg = send};
  static fi_ops_ep basics = {.size = sizeof basics, .cancel = cancel, .setopt = set_option};
  auto endpoint = std::make_unique<Endpoint>();
  endpoint->may_call_gpu_driver = is_efa && Domain::of(face).reaches_gpus;
  endpoint->ops = &basics;
  endpoint->fid.ops = &ops;
  endpoint->cm = &naming;
  endpoint->tagged = &tagged;
  const int result =
      fi_endpoint(Domain::of(face).real, undisguised(info).get(), &endpoint->real, context);
  if (result == 0) *made = endpoint.release();
  return result;
}

ssize_t read_queue(fid_cq* face, void* buffer, size_t most) {
  const Lock lock(mutex);
  const Queue& queue = Queue::of(face);
  demand(!queue.endpoint->must_close, "memory was deregistered while an operation used it");
  auto* entries = static_cast<fi_cq_msg_entry*>(buffer);
  ssize_t count = fi_cq_read(queue.real, entries, most);
  if (count > 0 && strict_record.loses_acknowledgements) {
    const auto is_send = [](const fi_cq_msg_entry& entry) { return (entry.flags & FI_SEND) != 0; };
    count = std::remove_if(entries, entries + count, is_send) - entries;
    if (count == 0) return -FI_EAGAIN;
  }
  for (ssize_t i = 0; i < count; ++i) queue.endpoint->end(entries[i].op_context);
  if (count > 0) std::reverse(entries, entries + count);
  return count;
}

ssize_t read_error(fid_cq* face, fi_cq_err_entry* entry, uint64_t flags) {
  const Lock lock(mutex);
  const ssize_t count = fi_cq_readerr(Queue::of(face).real, entry, flags);
  if (count > 0) Queue::of(face).endpoint->end(entry->op_context);
  return count;
}

int open_queue(fid_domain* face, fi_cq_attr* request, fid_cq** made, void* context) {
  static fi_ops_cq ops = {.size = sizeof ops, .read = read_queue, .readerr = read_error};
  if (request->wait_obj != FI_WAIT_NONE || request->format != FI_CQ_FORMAT_MSG) return -FI_ENOSYS;
  auto queue = std::make_unique<Queue>();
  queue->fid = {.fclass = FI_CLASS_CQ, .ops = &closing_ops<Queue>};
  queue->ops = &ops;
  const int result = fi_cq_open(Domain::of(face).real, request, &queue->real, context);
  if (result == 0) *made = queue.release();
  return result;
}

// ---- Domains ----

int open_addresses(fid_domain* face, fi_av_attr* request, fid_av** made, void* context) {
  return fi_av_open(Domain::of(face).real, request, made, context);
}

int close_domain(fid* face) {
  demand(Domain::of(face).keys.empty(), "a domain was closed before its memory");
  return close_object<Domain>(face);
}

int open_domain(fid_fabric* face, fi_info* info, fid_domain** made, void* context) {
  static fi_ops_domain ops = {sizeof ops, open_addresses, open_queue, open_endpoint};
  static fi_ops_mr registering = {.size = sizeof registering, .regattr = register_memory};
  static fi_ops closing = {.size = sizeof closing, .close = close_domain};
  auto domain = std::make_unique<Domain>();
  domain->fid.ops = &closing;
  domain->ops = &ops;
  domain->mr = &registering;
  domain->reaches_gpus = (info->caps & FI_HMEM) != 0;
  const int result =
      fi_domain(Fabric::of(face).real, undisguised(info).get(), &domain->real, context);
  if (result == 0) *made = domain.release();
  return result;
}

}  // namespace
}  // namespace strict

using namespace strict;

#define EXPORTED [[gnu::visibility("default")]]

EXPORTED uint32_t fi_version() { return std::max(REAL(fi_version)(), kEfaVersion); }
EXPORTED const char* fi_strerror(int code) { return REAL(fi_strerror)(code); }
EXPORTED fi_info* fi_dupinfo(const fi_info* info) { return REAL(fi_dupinfo)(info); }
EXPORTED void fi_freeinfo(fi_info* info) { REAL(fi_freeinfo)(info); }

EXPORTED int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
                        const fi_info* hints, fi_info** list) {
  if ((hints->mode & FI_CONTEXT2) == 0 ||
      (hints->domain_attr->mr_mode & kMemoryModes) != kMemoryModes) {
    return -FI_ENODATA;
  }
  if (is_efa) {
    const char* least_read = std::getenv("FI_EFA_INTER_MIN_READ_MESSAGE_SIZE");
    demand(version >= kEfaVersion, "EFA: this version of the interface turns RDMA off");
    demand(least_read != nullptr && std::stoul(least_read) <= 65536, "EFA: a tile would be copied");
  }
  const int result = REAL(fi_getinfo)(std::min(version, REAL(fi_version)()), node, service, flags,
                                      undisguised(hints).get(), list);
  for (fi_info* info = result == 0 ? *list : nullptr; info != nullptr; info = info->next) {
    info->caps |= hints->caps & FI_HMEM;
    info->fabric_attr->api_version = version;
    info->mode |= FI_CONTEXT2;
    info->domain_attr->mr_mode |= kMemoryModes;
    info->ep_attr->max_msg_size = kLargestMessage;
    info->ep_attr->mem_tag_format = kTagFormat;
    char*& name = info->fabric_attr->prov_name;
    rename(name, std::string(prefix) + name);
  }
  return result;
}

EXPORTED int fi_fabric(fi_fabric_attr* request, fid_fabric** made, void* context) {
  static fi_ops_fabric ops = {.size = sizeof ops, .domain = open_domain};
  auto fabric = std::make_unique<Fabric>();
  fabric->fid.ops = &closing_ops<Fabric>;
  fabric->ops = &ops;
  fi_fabric_attr plain = *request;
  plain.api_version = std::min(plain.api_version, REAL(fi_version)());
  plain.prov_name += prefix.size();
  const int result = REAL(fi_fabric)(&plain, &fabric->real, context);
  if (result == 0) *made = fabric.release();
  return result;
}
