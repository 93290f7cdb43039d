// A libfabric.so.1 whose FI_HMEM reaches the simulated GPU. It adds to the strict library of
// tests/fabric, which checks each transfer's descriptor and has no inject. Its features are hmem,
// which providers offer, registration, of device memory, and version_1_18.
#include <cuda.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <sys/uio.h>

#include "wrapper.hpp"

// The strict library's entry points, which the build renames.
extern "C" decltype(fi_getinfo) strict_getinfo;
extern "C" decltype(fi_fabric) strict_fabric;

namespace gpudirect {
namespace {

decltype(fi_ops_fabric::domain) strict_open_domain;
decltype(fi_ops_domain::endpoint) strict_open_endpoint;
decltype(fi_ops_mr::regattr) strict_register_memory;
decltype(fi_ops_tagged::recv) strict_receive;
decltype(fi_ops_tagged::sendmsg) strict_send;

iovec for_provider(iovec bytes) {
  if (is_on_gpu(bytes.iov_base)) bytes.iov_base = backing_of(bytes.iov_base, bytes.iov_len);
  return bytes;
}

int ordinal_of(const void* address) {
  int ordinal = -1;
  cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        reinterpret_cast<CUdeviceptr>(address));
  return ordinal;
}

int register_memory(fid* domain, const fi_mr_attr* request, uint64_t flags, fid_mr** made) {
  demand(request->iov_count == 1, "a registration has more parts than mr_iov_limit");
  const void* address = request->mr_iov->iov_base;
  demand(request->iface == (is_on_gpu(address) ? FI_HMEM_CUDA : FI_HMEM_SYSTEM),
         "a registration's iface is not that of its memory");
  if (is_on_gpu(address)) {
    demand(request->device.cuda == ordinal_of(address), "a registration names the wrong GPU");
    if (!has("registration")) return -FI_EFAULT;
  }
  const iovec pages = for_provider(*request->mr_iov);
  fi_mr_attr plain = *request;
  plain.mr_iov = &pages;
  return strict_register_memory(domain, &plain, flags, made);
}

ssize_t receive(fid_ep* endpoint, void* data, size_t size, void* descriptor, fi_addr_t source,
                uint64_t tag, uint64_t ignored, void* context) {
  const ssize_t result = strict_receive(endpoint, for_provider({data, size}).iov_base, size,
                                        descriptor, source, tag, ignored, context);
  if (result == 0 && is_on_gpu(data)) tally.add("received by FI_HMEM", size);
  return result;
}

ssize_t send(fid_ep* endpoint, const fi_msg_tagged* message, uint64_t flags) {
  const iovec bytes = *message->msg_iov;
  const bool from_gpu = is_on_gpu(bytes.iov_base);
  demand(!from_gpu || (flags & FI_INJECT) == 0, "device memory is injected");
  const iovec pages = for_provider(bytes);
  fi_msg_tagged plain = *message;
  plain.msg_iov = &pages;
  const ssize_t result = strict_send(endpoint, &plain, flags);
  if (result == 0 && from_gpu) tally.add("sent by FI_HMEM", bytes.iov_len);
  return result;
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** made, void* context) {
  const int result = strict_open_endpoint(domain, info, made, context);
  if (result != 0) return result;
  intercept((*made)->tagged->recv, receive, strict_receive);
  intercept((*made)->tagged->sendmsg, send, strict_send);
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** made, void* context) {
  const int result = strict_open_domain(fabric, info, made, context);
  if (result != 0) return result;
  intercept((*made)->ops->endpoint, open_endpoint, strict_open_endpoint);
  intercept((*made)->mr->regattr, register_memory, strict_register_memory);
  return 0;
}

}  // namespace
}  // namespace gpudirect

using namespace gpudirect;

GPUDIRECT_EXPORT uint32_t fi_version() { return FI_VERSION(1, has("version_1_18") ? 18 : 17); }

GPUDIRECT_EXPORT int fi_getinfo(uint32_t version, const char* node, const char* service,
                                uint64_t flags, const fi_info* hints, fi_info** info) {
  const bool wants_hmem = (hints->caps & FI_HMEM) != 0;
  const bool obeys_mode = (hints->domain_attr->mr_mode & FI_MR_HMEM) != 0;
  if (wants_hmem && !(has("hmem") && obeys_mode)) return -FI_ENODATA;
  return strict_getinfo(version, node, service, flags, hints, info);
}

GPUDIRECT_EXPORT int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  const int result = strict_fabric(attr, fabric, context);
  if (result == 0) intercept((*fabric)->ops->domain, open_domain, strict_open_domain);
  return result;
}
