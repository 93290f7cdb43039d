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
    if (header->size < offsetof(Note, card) || header->size > sizeof note) fail_on_bad_note();
    const std::byte* payload = inner_->borrow();
    if (payload == nullptr) break;
    std::memcpy(static_cast<void*>(&note), payload, header->size);
    inner_->release();
    act_on(note);
    common_.moved = true;
  }
  return nullptr;
}

bool DeviceChannel::receive(std::byte* destination) {
  if (announced_.empty()) {
    const size_t size = inner_->peek()->size;
    return size > 0 && engine_.is_on_gpu(destination) ? unstage(destination, size)
                                                      : inner_->receive(destination);
  }
  const Note& note = announced_.front();
  if (note.header.size > 0 && !engine_.is_on_gpu(destination)) fail_on_bad_note();
  if (note.kind == Note::fragments) return assemble(destination);
  engine_.start_copy(destination, lent_payload(), note.header.size);
  finish_with_loan();
  return true;
}

bool DeviceChannel::receive_past_caches(std::byte* destination) {
  const bool on_host = announced_.empty() && !engine_.is_on_gpu(destination);
  return on_host ? inner_->receive_past_caches(destination) : receive(destination);
}

const std::byte* DeviceChannel::borrow() {
  if (announced_.empty()) {
    const size_t size = inner_->peek()->size;
    const bool for_kernel = size > 0 && engine_.mode != DeviceEngine::Mode::host;
    borrowed_ = for_kernel ? Borrowed::slot : Borrowed::from_channel;
    if (!for_kernel) return inner_->borrow();
    return fill_slot(size) ? slot_ : nullptr;
  }
  if (engine_.mode != DeviceEngine::Mode::wide) fail_on_bad_note();
  borrowed_ = announced_.front().kind == Note::loan ? Borrowed::loan : Borrowed::assembly;
  if (borrowed_ == Borrowed::loan) return lent_payload();
  // Works run in order, so the last tile has been read before the first copy of this one.
  return assemble(share_.assembly.data()) ? share_.assembly.data() : nullptr;
}

void DeviceChannel::release() {
  if (borrowed_ == Borrowed::from_channel) inner_->release();
  if (borrowed_ == Borrowed::loan) finish_with_loan();
  if (borrowed_ == Borrowed::slot) {
    slot_ring_->give_back(engine_.last_ticket());
    slot_ = nullptr;
  }
}

bool DeviceChannel::fill_slot(size_t size) {
  if (slot_ == nullptr) {
    if (size > workspace_.shape.largest_arrival) fail_on_bad_note();
    // Other GPUs need a flush, which is a call to the driver, and a stream may be held by then.
    const bool sees_writes = workspace_.gpu.facts.orders_rdma_writes;
    const bool direct =
        sees_writes && !inner_->has_fetched_ahead() && can_go_direct(size).value_or(false);
    slot_ring_ = direct ? &inbox_ : &staged_in_;
    slot_ = slot_ring_->take(size);
    lacks_room_ = slot_ == nullptr;
  }
  if (lacks_room_ || !inner_->receive(slot_)) return false;
  common_.moved = true;
  return true;
}

bool DeviceChannel::unstage(std::byte* destination, size_t size) {
  if (!fill_slot(size)) return false;
  slot_ring_->give_back(engine_.start_copy(destination, std::exchange(slot_, nullptr), size));
  return true;
}

bool DeviceChannel::assemble(std::byte* destination) {
  const size_t size = announced_.front().header.size;
  while (bytes_placed_ < size) {
    const Header* fragment = read_notes();
    if (fragment == nullptr) return false;
    const size_t piece = fragment->size;
    if (fragment->tag != kFragmentTag || piece > size - bytes_placed_) fail_on_bad_note();
    if (!unstage(destination + bytes_placed_, piece)) return false;
    bytes_placed_ += piece;
  }
  bytes_placed_ = 0;
  announced_.pop_front();
  return true;
}

const std::byte* DeviceChannel::lent_payload() const {
  if (!peer_memory_) fail_on_bad_note();
  return peer_memory_->at(announced_.front().value, announced_.front().header.size);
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
