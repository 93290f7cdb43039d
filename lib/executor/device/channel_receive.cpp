// Brings a message to where a kernel can read it, and has the GPU take it from there.
#include <cstring>

#include "base/error.hpp"
#include "executor/device/channel.hpp"

namespace convoke {

const Header* DeviceChannel::peek() {
  const Header* ordinary = read_notes();
  return announced_.empty() ? ordinary : &announced_.front().header;
}

// Gives the header of the first message that is not a note, once that has come.
const Header* DeviceChannel::read_notes() {
  while (const Header* header = inner_->peek()) {
    if (header->tag != kNoteTag) return header;
    Note note;
    if (header->size < offsetof(Note, handle) || header->size > sizeof note) fail_on_bad_note();
    const Header framing = *header;
    const std::byte* payload = inner_receiver_.take(framing);
    if (payload == nullptr) break;
    std::memcpy(static_cast<void*>(&note), payload, framing.size);
    inner_receiver_.release();
    act_on(note);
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
  if (is_on_host && next.header.size > 0) fail_on_bad_note();
  return receive_on_gpu(next) ? 1 : 0;
}

bool DeviceChannel::receive_on_gpu(const Receive& receive) {
  if (announced_.empty()) return unstage(receive.data, receive.header);
  if (announced_.front().kind == Note::fragments) return assemble(receive.data);
  engine_.start_copy(receive.data, lent_payload(), receive.header.size);
  finish_with_loan();
  return true;
}

const std::byte* DeviceChannel::borrow() {
  if (announced_.empty()) {
    const Header header = *inner_->peek();
    const bool for_kernel = header.size > 0 && engine_.mode != DeviceEngine::Mode::host;
    borrowed_ = for_kernel ? Borrowed::slot : Borrowed::from_channel;
    if (!for_kernel) return inner_receiver_.take(header);
    return fill_slot(header) ? slot_ : nullptr;
  }
  if (engine_.mode != DeviceEngine::Mode::wide) fail_on_bad_note();
  borrowed_ = announced_.front().kind == Note::loan ? Borrowed::loan : Borrowed::assembly;
  if (borrowed_ == Borrowed::loan) return lent_payload();
  // Tasks run in order, so the last tile has been read before the first copy of this one.
  return assemble(share().assembly.data()) ? share().assembly.data() : nullptr;
}

void DeviceChannel::release() {
  if (borrowed_ == Borrowed::from_channel) inner_receiver_.release();
  if (borrowed_ == Borrowed::loan) finish_with_loan();
  if (borrowed_ == Borrowed::slot) {
    slot_ring_->give_back(engine_.last_ticket());
    slot_ = nullptr;
  }
}

bool DeviceChannel::fill_slot(Header header) {
  const size_t size = header.size;
  if (slot_ == nullptr) {
    if (size > workspace_.shape.largest_arrival) fail_on_bad_note();
    // Other GPUs need a flush, which is a call to the driver, and a stream may be held by then.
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
    const Header* fragment = read_notes();
    if (fragment == nullptr) return false;
    const size_t piece = fragment->size;
    if (fragment->tag != kFragmentTag || piece > size - bytes_placed_) fail_on_bad_note();
    if (!unstage(destination + bytes_placed_, *fragment)) return false;
    bytes_placed_ += piece;
  }
  bytes_placed_ = 0;
  announced_.pop_front();
  return true;
}

const std::byte* DeviceChannel::lent_payload() const {
  return ipc_.peer_memory(announced_.front().value, announced_.front().header.size);
}

void DeviceChannel::finish_with_loan() {
  announced_.pop_front();
  last_reads_.push_back(engine_.last_ticket());
  ++loans_.taken;
}

void DeviceChannel::fail_on_bad_note() const {
  fail(CONVOKE_ERROR_SYSTEM, "a message about GPU memory from peer {} breaks the protocol",
       peer_.rank);
}

}  // namespace convoke
