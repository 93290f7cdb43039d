// Brings a message to where a kernel can read it, and has the GPU take it from there.
#include <cstring>

#include "base/error.hpp"
#include "executor/device/channel.hpp"

namespace convoke {

const Header* DeviceChannel::peek() {
  const Header* ordinary = read_control_messages();
  return announced_.empty() ? ordinary : &announced_.front().header;
}

// Handles the control messages that have come. Returns the header of the first other message, or
// null if there is none yet.
const Header* DeviceChannel::read_control_messages() {
  while (const Header* header = inner_->peek()) {
    if (header->tag != kControlTag) return header;
    ControlMessage control;
    if (header->size < offsetof(ControlMessage, handle) || header->size > sizeof control)
      fail_on_bad_message();
    const Header framing = *header;
    const std::byte* payload = inner_receiver_.take(framing);
    if (payload == nullptr) break;
    std::memcpy(static_cast<void*>(&control), payload, framing.size);
    inner_receiver_.release();
    act_on(control);
    common_.moved = true;
  }
  return nullptr;
}

size_t DeviceChannel::receive(std::span<const Receive> queue) {
  const Header* header = peek();
  if (header == nullptr) return 0;
  const Receive& next = queue.front();
  check_header(*header, next.header);
  const bool is_on_host = next.header.size == 0 || !engine_.is_on_gpu(next.data);
  if (is_on_host && announced_.empty()) return inner_->receive(queue);
  if (is_on_host && next.header.size > 0) fail_on_bad_message();
  return receive_on_gpu(next) ? 1 : 0;
}

bool DeviceChannel::receive_on_gpu(const Receive& receive) {
  if (announced_.empty()) return unstage(receive.data, receive.header);
  if (announced_.front().kind == ControlMessage::fragments) return assemble(receive.data);
  engine_.start_copy(receive.data, payload_in_outbox(), receive.header.size);
  finish_outbox_read();
  return true;
}

const std::byte* DeviceChannel::view() {
  if (announced_.empty()) {
    const Header header = *inner_->peek();
    const bool for_kernel = header.size > 0 && engine_.mode != DeviceEngine::Mode::host;
    viewed_ = for_kernel ? Viewed::slot : Viewed::from_channel;
    if (!for_kernel) return inner_receiver_.take(header);
    return fill_slot(header) ? slot_ : nullptr;
  }
  if (engine_.mode != DeviceEngine::Mode::wide) fail_on_bad_message();
  viewed_ =
      announced_.front().kind == ControlMessage::in_outbox ? Viewed::peer_outbox : Viewed::assembly;
  if (viewed_ == Viewed::peer_outbox) return payload_in_outbox();
  // One assembly buffer is enough: the GPU's tasks run in order, so it has read the previous tile
  // before it copies this one in.
  return assemble(share().assembly.data()) ? share().assembly.data() : nullptr;
}

void DeviceChannel::release() {
  if (viewed_ == Viewed::from_channel) inner_receiver_.release();
  if (viewed_ == Viewed::peer_outbox) finish_outbox_read();
  if (viewed_ == Viewed::slot) {
    slot_ring_->give_back(engine_.last_ticket());
    slot_ = nullptr;
  }
}

bool DeviceChannel::fill_slot(Header header) {
  const size_t size = header.size;
  if (slot_ == nullptr) {
    if (size > workspace_.shape.largest_arrival) fail_on_bad_message();
    // A GPU that does not order the NIC's writes needs a flush before a kernel reads them. That
    // calls the driver, which could deadlock while a stream waits for this call.
    const bool sees_writes = workspace_.device.facts.orders_rdma_writes;
    const bool direct = sees_writes && can_go_direct(size).value_or(false);
    slot_ring_ = direct ? &rings().inbox : &rings().staged_in;
    slot_ = slot_ring_->take(size);
    lacks_room_ = slot_ == nullptr;
  }
  const Receive receive{header, slot_};
  if (lacks_room_ || inner_->receive({&receive, 1}) == 0) return false;
  common_.moved = true;
  return true;
}

bool DeviceChannel::unstage(std::byte* destination, Header header) {
  if (!fill_slot(header)) return false;
  slot_ring_->give_back(
      engine_.start_copy(destination, std::exchange(slot_, nullptr), header.size));
  return true;
}

bool DeviceChannel::assemble(std::byte* destination) {
  const size_t size = announced_.front().header.size;
  while (bytes_placed_ < size) {
    const Header* fragment = read_control_messages();
    if (fragment == nullptr) return false;
    const size_t piece = fragment->size;
    if (fragment->tag != kFragmentTag || piece > size - bytes_placed_) fail_on_bad_message();
    if (!unstage(destination + bytes_placed_, *fragment)) return false;
    bytes_placed_ += piece;
  }
  bytes_placed_ = 0;
  announced_.pop_front();
  return true;
}

const std::byte* DeviceChannel::payload_in_outbox() const {
  return ipc_.peer_memory(announced_.front().value, announced_.front().header.size);
}

void DeviceChannel::finish_outbox_read() {
  announced_.pop_front();
  last_reads_.push_back(engine_.last_ticket());
  ++reads_.by_this_rank;
}

void DeviceChannel::fail_on_bad_message() const {
  fail(CONVOKE_ERROR_SYSTEM, "a message about GPU memory from peer {} breaks the protocol",
       peer_.rank);
}

}  // namespace convoke
