// How an endpoint posts operations, and completes them.
#include "transports/fabric/endpoint.hpp"

#include <rdma/fi_tagged.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "base/log.hpp"

namespace convoke::fabric {
namespace {

using Kind = Operation::Kind;

// This bounds registered memory, however many peers there are.
constexpr size_t kMostPackets = 256;

void* descriptor_of(const Operation& operation) {
  return operation.buffer ? operation.buffer->descriptor : operation.access.descriptor;
}

}  // namespace

Endpoint::Transfer Endpoint::send_packet(fi_addr_t peer, const Packet& packet,
                                         std::span<const std::byte> payload) {
  if (!endpoint_ || packets_.in_use() >= kMostPackets) return {};
  Transfer transfer = begin(Kind::packet_out);
  transfer->buffer = packets_.take();
  std::byte* data = transfer->buffer->data;
  std::memcpy(data, &packet, sizeof packet);
  std::ranges::copy(payload, data + sizeof packet);
  return send(std::move(transfer), peer, kPacketTag, {data, sizeof packet + payload.size()});
}

Endpoint::Transfer Endpoint::send_body(fi_addr_t peer, uint64_t tag,
                                       std::span<const std::byte> bytes) {
  if (!endpoint_) return {};
  Transfer transfer = begin(Kind::body_out);
  std::optional<Registrar::Access> access = registrar_.access(bytes);
  if (access && !traits_.peer_reads_source) {
    transfer->access = *std::move(access);
  } else {
    transfer->buffer = bodies_.take();
    std::ranges::copy(bytes, transfer->buffer->data);
    bytes = {transfer->buffer->data, bytes.size()};
  }
  return send(std::move(transfer), peer, tag, bytes);
}

Endpoint::Transfer Endpoint::receive_body(uint64_t tag, std::span<std::byte> bytes) {
  if (!endpoint_) return {};
  Transfer transfer = begin(Kind::body_in);
  transfer->bytes = bytes;
  if (std::optional<Registrar::Access> access = registrar_.access(bytes)) {
    transfer->access = *std::move(access);
  } else {
    transfer->buffer = bodies_.take();
  }
  const ssize_t result =
      fi_trecv(endpoint_.get(), transfer->buffer ? transfer->buffer->data : bytes.data(),
               bytes.size(), descriptor_of(*transfer), FI_ADDR_UNSPEC, tag, 0, &transfer->context);
  return settle(std::move(transfer), result);
}

Endpoint::Transfer Endpoint::begin(Kind kind) {
  if (unused_.empty()) {
    unused_.reserve(operations_.size() + 1);
    unused_.push_back(&operations_.emplace_back());
  }
  Transfer transfer(unused_.back(), {this});
  unused_.pop_back();
  transfer->kind = kind;
  return transfer;
}

// A send completes once it no longer depends on this process, which may then exit or stop polling.
// Over TCP, that is so as soon as the kernel has it, and the window keeps packets few enough for
// the socket to take them at once. An acknowledgement would nearly double their latency.
Endpoint::Transfer Endpoint::send(Transfer transfer, fi_addr_t peer, uint64_t tag,
                                  std::span<const std::byte> bytes) {
  const bool trusts_kernel = traits_.over_tcp && transfer->kind == Kind::packet_out;
  const iovec part = {const_cast<std::byte*>(bytes.data()), bytes.size()};
  void* descriptor = descriptor_of(*transfer);
  const fi_msg_tagged message = {.msg_iov = &part,
                                 .desc = &descriptor,
                                 .iov_count = 1,
                                 .addr = peer,
                                 .tag = tag,
                                 .context = &transfer->context};
  const uint64_t level = trusts_kernel ? FI_INJECT_COMPLETE : FI_TRANSMIT_COMPLETE;
  const ssize_t result = fi_tsendmsg(endpoint_.get(), &message, FI_COMPLETION | level);
  return settle(std::move(transfer), result);
}

Endpoint::Transfer Endpoint::settle(Transfer transfer, ssize_t result) {
  if (result == -FI_EAGAIN) {
    alarm_.keep_polling();
    return {};
  }
  transfer->error = static_cast<int>(-result);
  transfer->pending = result == 0;
  if (transfer->pending) ++transfers_pending_;
  alarm_.note_activity();
  return transfer;
}

void Endpoint::post_packet_buffers() {
  const size_t size = std::min(sizeof(Packet) + kLargestInline, info_->ep_attr->max_msg_size);
  for (; !unposted_.empty(); unposted_.pop_back()) {
    Operation& operation = *unposted_.back();
    const ssize_t result =
        fi_trecv(endpoint_.get(), operation.buffer->data, size, operation.buffer->descriptor,
                 FI_ADDR_UNSPEC, kPacketTag, 0, &operation.context);
    if (result == -FI_EAGAIN) return alarm_.keep_polling();
    check(result, "post a receive");
    operation.pending = true;
  }
}

void Endpoint::progress() {
  if (!endpoint_) return;
  std::array<fi_cq_msg_entry, 32> entries;
  const ssize_t count = fi_cq_read(queue_.get(), entries.data(), entries.size());
  if (count == -FI_EAVAIL) {
    complete_with_error();
  } else if (count != -FI_EAGAIN) {
    check(count, "read a completion queue");
    for (const fi_cq_msg_entry& entry : std::span(entries).first(count)) {
      complete(*static_cast<Operation*>(entry.op_context), entry.len);
    }
  }
  if (!unposted_.empty()) post_packet_buffers();
}

void Endpoint::complete(Operation& operation, size_t size) {
  operation.pending = false;
  alarm_.note_activity();
  if (operation.kind == Kind::packet_in) {
    unposted_.push_back(&operation);
    Packet packet;
    if (size < sizeof packet) return;
    std::memcpy(&packet, operation.buffer->data, sizeof packet);
    if (const auto found = listeners_.find(packet.key); found != listeners_.end()) {
      found->second->on_packet(packet,
                               std::span(operation.buffer->data, size).subspan(sizeof packet));
    }
    return;
  }

  --transfers_pending_;
  if (operation.abandoned) return recycle(operation);
  if (operation.kind == Kind::body_in && operation.error == 0) {
    if (size != operation.bytes.size()) operation.error = FI_ETRUNC;
    if (operation.buffer) std::memcpy(operation.bytes.data(), operation.buffer->data, size);
  }
  operation.buffer.reset();
  operation.access = {};
}

// Not every error belongs to an operation.
void Endpoint::complete_with_error() {
  WithRoom<fi_cq_err_entry> report;
  const fi_cq_err_entry& entry = report.fields;
  if (fi_cq_readerr(queue_.get(), &report.fields, 0) <= 0) return;
  log(CONVOKE_LOG_DEBUG, "libfabric reports an error: {} (the provider's code is {})",
      explain(entry.err), entry.prov_errno);
  for (Operation& operation : operations_) {
    if (&operation.context != entry.op_context || !operation.pending) continue;
    operation.error = entry.err != 0 ? entry.err : FI_EOTHER;
    complete(operation, 0);
  }
}

void Endpoint::Abandon::operator()(Operation* operation) const {
  operation->abandoned = true;
  if (!operation->pending) endpoint->recycle(*operation);
}

void Endpoint::recycle(Operation& operation) {
  operation = {};
  unused_.push_back(&operation);
}

pollfd Endpoint::arm() {
  using enum Alarm::Outlook;
  if (alarm_.armed()) return alarm_.handle();
  fid* queue = &queue_->fid;
  const int result = wait_object_ >= 0 ? fi_trywait(fabric_.get(), &queue, 1) : -FI_ENOSYS;
  // A provider may retry a transfer on a clock that only polling advances.
  const bool may_sleep = result == 0 && transfers_pending_ == 0;
  alarm_.arm(result == -FI_EAGAIN ? busy : may_sleep ? dependable : uncertain);
  return alarm_.handle();
}

}  // namespace convoke::fabric
