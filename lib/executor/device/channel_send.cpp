// Takes the lane's messages as far ahead as the rings have room, and passes each on once the GPU
// has copied it.
#include "base/log.hpp"
#include "executor/device/channel.hpp"

namespace convoke {
namespace {

// Taking many messages at a time lets one launch copy them all.
constexpr size_t kFewOutgoing = 8;
constexpr size_t kMostOutgoing = 64;

}  // namespace

size_t DeviceChannel::send(std::span<const Message> queue) {
  const size_t most = outgoing_.size() <= kFewOutgoing ? kMostOutgoing : 0;
  while (taken_ < queue.size() && outgoing_.size() < most && take(queue[taken_])) ++taken_;
  push();
  taken_ -= finished_;
  return std::exchange(finished_, 0);
}

bool DeviceChannel::take(const Message& message) {
  const size_t size = message.header.size;
  const bool on_gpu = size > 0 && engine_.is_on_gpu(message.data);
  if (engine_.mode == DeviceEngine::Mode::wide ||
      (on_gpu && size > workspace_.shape.largest_message)) {
    const std::optional<bool> uses_ipc = bytes_staged_ ? false : can_use_ipc();
    return uses_ipc && (*uses_ipc ? send_through_outbox(message) : send_in_fragments(message));
  }
  if (on_gpu) return stage(message.header, message.data, true);
  outgoing_.push_back({.message = message, .is_last = true});
  return true;
}

bool DeviceChannel::send_through_outbox(const Message& message) {
  std::byte* slot = rings().outbox.take(message.header.size);
  if (slot == nullptr) return false;
  const uint64_t offset = slot - share().on_device->bytes.data();
  send_control({ControlMessage::in_outbox, offset, message.header},
               engine_.start_copy(slot, message.data, message.header.size), true);
  ++reads_.by_peer;
  report_path(CONVOKE_GPU_PATH_IPC);
  return true;
}

bool DeviceChannel::send_in_fragments(const Message& message) {
  const size_t size = message.header.size;
  if (!bytes_staged_) {
    send_control({ControlMessage::fragments, 0, message.header}, 0, size == 0);
    bytes_staged_ = 0;
  }
  for (size_t& offset = *bytes_staged_; offset < size;) {
    const size_t piece = std::min(workspace_.shape.largest_message, size - offset);
    if (!stage({kFragmentTag, piece}, message.data + offset, offset + piece == size)) return false;
    offset += piece;
  }
  bytes_staged_.reset();
  return true;
}

bool DeviceChannel::stage(Header header, const std::byte* data, bool is_last) {
  const std::optional<bool> direct = can_go_direct(header.size);
  if (!direct) return false;
  Ring& ring = *direct ? rings().outbox : rings().staged_out;
  std::byte* slot = ring.take(header.size);
  if (slot == nullptr) return false;
  outgoing_.push_back({.message = {header, slot, ++common_.last_serial},
                       .ready = engine_.start_copy(slot, data, header.size),
                       .ring = &ring,
                       .is_last = is_last});
  common_.moved = true;
  // A call's short last piece does not hide the path that the rest took.
  const bool is_remainder =
      header.size < kSmallestDirectMessage && peer_.path != CONVOKE_GPU_PATH_NONE;
  if (!is_remainder) report_path(*direct ? CONVOKE_GPU_PATH_DIRECT : CONVOKE_GPU_PATH_STAGED);
  return true;
}

void DeviceChannel::send_control(const ControlMessage& control, Ticket ready, bool is_last) {
  Outgoing& entry = outgoing_.emplace_back(Outgoing{.ready = ready, .is_last = is_last});
  const auto* payload = reinterpret_cast<const std::byte*>(&entry.control.emplace(control));
  const size_t size =
      control.kind == ControlMessage::offer ? sizeof control : offsetof(ControlMessage, handle);
  entry.message = {{kControlTag, size}, payload, ++common_.last_serial};
  common_.moved = true;
}

void DeviceChannel::push() {
  while (ready_.size() < outgoing_.size() && engine_.done(outgoing_[ready_.size()].ready)) {
    ready_.push_back(outgoing_[ready_.size()].message);
  }
  if (ready_.empty()) return;
  const size_t sent = inner_->send(ready_);
  ready_.erase(ready_.begin(), ready_.begin() + static_cast<ptrdiff_t>(sent));
  for (size_t i = 0; i < sent; ++i, outgoing_.pop_front()) {
    const Outgoing& entry = outgoing_.front();
    if (entry.ring != nullptr) entry.ring->give_back();
    if (entry.is_last) ++finished_;
    if (entry.control && entry.control->kind == ControlMessage::confirmed)
      settled_.by_peer += entry.control->value;
    common_.moved = true;
  }
}

void DeviceChannel::report_path(convoke_gpu_path path) {
  peer_.path.store(path, std::memory_order_relaxed);
  const bool refused_ipc = path == CONVOKE_GPU_PATH_STAGED && ipc_.works() == false;
  const uint32_t kind = refused_ipc ? 1 : 1U << path;
  if ((std::exchange(paths_logged_, paths_logged_ | kind) & kind) != 0) return;
  const std::string way = path == CONVOKE_GPU_PATH_IPC ? "in place, by IPC or peer access"
                          : path == CONVOKE_GPU_PATH_DIRECT
                              ? "by GPUDirect RDMA"
                              : "through pinned host memory, since " + why_staged();
  log(CONVOKE_LOG_INFO, "the GPU memory of rank {} reaches rank {} {}", workspace_.shape.rank,
      peer_.rank, way);
}

std::string DeviceChannel::why_staged() const {
  if (peer_.transport != CONVOKE_TRANSPORT_SHM) {
    return direct_obstacle_ && !direct_obstacle_->empty() ? *direct_obstacle_
                                                          : "the message is small";
  }
  const std::string obstacle = ipc_.obstacle();
  return !obstacle.empty() ? obstacle
                           : "IPC is for large calls in which every rank's buffers are on a GPU";
}

}  // namespace convoke
