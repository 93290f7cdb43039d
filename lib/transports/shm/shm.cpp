// Shared memory. A channel runs on the segment that came with its connection.
#include "transports/shm/shm.hpp"

#include <cstring>

#include "base/copy.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "os/address_space.hpp"
#include "os/processors.hpp"
#include "os/shared_memory.hpp"
#include "topology/placement.hpp"
#include "transports/shm/pair_slots.hpp"
#include "transports/shm/revoke.hpp"
#include "transports/shm/segment.hpp"
#include "transports/shm/shared_regions.hpp"
#include "transports/shm/side_socket.hpp"
#include "transports/shm/slab.hpp"
#include "transports/zero_copy.hpp"

namespace convoke::shm {
namespace {

// ThreadSanitizer refuses fences, and cannot follow memory that is mapped twice anyway.
void fence([[maybe_unused]] std::memory_order order) {
#ifndef __SANITIZE_THREAD__
  std::atomic_thread_fence(order);
#endif
}

static_assert(SegmentLayout(kLargestSharedMessage).bytes() <= kPairSegmentBytes);

// What all of a rank's channels in one lane use.
struct Shared {
  explicit Shared(const LaneShape& shape)
      : rank(shape.rank),
        layout(shape.largest_message),
        slab(layout.slot_bytes(), numa_node),
        passed(shape.size) {}

  const int rank;
  const int numa_node = topology::confined_numa_node();
  const SegmentLayout layout;
  Slab slab;
  PassedSegments passed;
};

class ShmChannel final : public Channel, public ZeroCopyReader, public LocalPeer {
 public:
  ShmChannel(Shared& shared, int side, int peer, Connection connection)
      : out_(SegmentLayout::queue(connection.segment.data(), side)),
        in_(SegmentLayout::queue(connection.segment.data(), 1 - side)),
        peer_(peer),
        shared_(shared),
        slots_(side),
        socket_(std::move(connection.local_socket)),
        segment_(std::move(connection.segment)) {
    const SegmentLayout& layout = shared.layout;
    segment_.truncate(layout.bytes());
    topology::prefer_numa_node(address_of(SegmentLayout::first_slot(side)),
                               SegmentLayout::kSlotsPerSide * layout.slot_bytes(),
                               shared.numa_node);
    // Under a limit on address space, mapping the peers' buffers could use up what the program
    // needs.
    out_.maps_buffers.store(!os::address_space_limit(), std::memory_order_relaxed);
  }

  ~ShmChannel() override { shared_.passed.forget(in_); }

  size_t send(std::span<const Message> queue) override {
    const uint32_t sent_before = sent_;
    size_t published = sent_ - finished_;
    while (published < queue.size() && make_room_for(queue[published])) publish(queue[published++]);
    if (sent_ != sent_before) wake_peer();
    const uint32_t finished_before = finished_;
    finished_ = unreleased_ == 0 ? sent_ : first_unreleased();
    return finished_ - finished_before;
  }

  const Header* peek() override {
    if (payload_ != nullptr) return &header_;
    const Cell& cell = in_.cells[Queue::place_of(taken_)];
    if (cell.number.load(std::memory_order_acquire) != taken_ + 1) return nullptr;
    header_ = {cell.tag, cell.size};
    in_slot_ = cell.slot;
    const bool is_in_cell = in_slot_ == kNoSlot && header_.size <= sizeof cell.payload;
    payload_ = is_in_cell ? cell.payload : locate_payload(cell);
    reclaim_up_to(cell.taken);
    return &header_;
  }

  const std::byte* view() override { return payload_; }

  // Both sides store and then load, so either this rank sees `revoked`, or the buffer's owner sees
  // `overwriting` and waits in `await_overwrite`.
  std::byte* begin_overwrite() override {
    if (writable_ == nullptr) return nullptr;
    out_.overwriting.store(1 + taken_ % kCellsPerQueue, std::memory_order_seq_cst);
    return in_.revoked.load(std::memory_order_seq_cst) == 0 ? writable_ : nullptr;
  }

  void release() override {
    if (in_slot_ == kZeroCopy) return release_zero_copy();
    if (in_slot_ != kNoSlot && (in_slot_ & kTraded) != 0) slots_.traded.put(number_of(in_slot_));
    count_as_taken();
  }

  size_t receive(std::span<const Receive> queue) override {
    size_t complete = 0;
    for (; complete < queue.size() && peek() != nullptr; ++complete) {
      check_header(header_, queue[complete].header);
      copy(queue[complete].data, payload_, header_.size);
      release();
    }
    return complete;
  }

  // Peers may go on reading this rank's buffers, but on `release` they find that the data is void.
  void quiesce() override {
    out_.overwriting.store(0, std::memory_order_release);
    out_.revoked.store(1, std::memory_order_seq_cst);
    fence(std::memory_order_release);
  }

  // The list is cleared, since by a second call the tiles belong to the application again.
  void await_overwrite(Time limit) noexcept override {
    revoke(std::exchange(overwritable_, {}), in_, socket_.get(), limit);
  }

  bool closed(Check check) override {
    if (check == Check::thorough) socket_.read();
    return socket_.closed();
  }

  void show_cpu(int cpu) override { out_.cpu.store(1 + cpu, std::memory_order_relaxed); }

  std::optional<int> peer_cpu() const override {
    const int shown = in_.cpu.load(std::memory_order_relaxed);
    return shown > 0 ? std::optional(shown - 1) : std::nullopt;
  }

  pollfd arm(Interest /*interest*/) override {
    sleeps_ += 2;
    out_.sleep.store(sleeps_, std::memory_order_seq_cst);
    return {socket_.get(), POLLIN, 0};
  }

  void disarm(short ready_events) override {
    out_.sleep.store(0, std::memory_order_relaxed);
    if (ready_events != 0) socket_.read();
  }

 private:
  static bool fits_in_cell(const Message& message) {
    return message.header.size <= sizeof(Cell::payload);
  }

  // The number of the first zero-copy message that the peer has not released, or else `sent_`.
  [[gnu::noinline]] uint32_t first_unreleased() {
    reclaim_up_to(in_.taken.load(std::memory_order_acquire));
    uint32_t number = reclaimed_;
    while (number != sent_ && slot_of_message_[number % kCellsPerQueue] != kZeroCopy) ++number;
    return number;
  }

  // It prefetches the next outgoing cell, since a rank that has read a message often sends one
  // soon.
  void count_as_taken() {
    os::prefetch_to_write(&out_.cells[Queue::place_of(sent_)]);
    payload_ = nullptr;
    out_.taken.store(++taken_, std::memory_order_release);
    wake_peer();
  }

  // As a seqlock's reader does, this checks after reading. If the payload held any write made after
  // the owner revoked it, the fence ensures that `revoked` is seen too.
  [[gnu::noinline]] void release_zero_copy() {
    fence(std::memory_order_acquire);
    const bool revoked = in_.revoked.load(std::memory_order_relaxed) != 0;
    if (std::exchange(writable_, nullptr)) out_.overwriting.store(0, std::memory_order_release);
    count_as_taken();
    if (revoked) throw BufferRevoked{peer_};
  }

  bool has_room_for(const Message& message) const {
    return sent_ - reclaimed_ < kCellsPerQueue &&
           (fits_in_cell(message) || slots_held_ < kSlotsPerPeer || can_trade(message));
  }

  bool can_trade(const Message& message) const {
    return message.has_few_receivers && slots_.traded.has_one();
  }

  bool make_room_for(const Message& message) {
    if (has_room_for(message)) return true;
    reclaim_up_to(in_.taken.load(std::memory_order_acquire));
    return has_room_for(message);
  }

  void reclaim_up_to(uint32_t taken) {
    if (taken - reclaimed_ > sent_ - reclaimed_) return;  // stale: this rank has seen a later count
    if (unreleased_ + slots_held_ > 0) free_payloads_up_to(taken);
    reclaimed_ = taken;
  }

  [[gnu::noinline]] void free_payloads_up_to(uint32_t taken) {
    for (; reclaimed_ != taken; ++reclaimed_) {
      const uint32_t slot = slot_of_message_[reclaimed_ % kCellsPerQueue];
      if (slot == kZeroCopy) --unreleased_;
      if (slot >= kTraded) continue;
      (slot & kInSlab) != 0 ? shared_.slab.drop(number_of(slot)) : slots_.own.put(number_of(slot));
      --slots_held_;
    }
  }

  void publish(const Message& message) {
    Cell& cell = out_.cells[Queue::place_of(sent_)];
    uint32_t slot = kNoSlot;
    if (fits_in_cell(message)) {
      copy(cell.payload, message.data, message.header.size);
    } else {
      slot = stow(message, cell);
    }
    slot_of_message_[sent_ % kCellsPerQueue] = slot;
    cell.taken = taken_;
    cell.tag = message.header.tag;
    cell.size = static_cast<uint32_t>(message.header.size);
    cell.slot = slot;
    cell.number.store(++sent_, std::memory_order_release);
  }

  // Places a payload that does not fit in its cell, and returns the value for Cell::slot.
  [[gnu::noinline]] uint32_t stow(const Message& message, Cell& cell) {
    if (message.zero_copy != ZeroCopy::none && in_.maps_buffers.load(std::memory_order_relaxed)) {
      if (auto ref =
              exported_.share(message.data, message.header.size, shared_.passed, envelope())) {
        if (message.zero_copy == ZeroCopy::to_overwrite) {
          ref->may_overwrite = 1;
          overwritable_[sent_ % kCellsPerQueue] = {message.data, message.header.size};
        }
        std::memcpy(cell.payload, &*ref, sizeof *ref);
        ++unreleased_;
        return kZeroCopy;
      }
    }
    if (can_trade(message)) return fill(slots_.traded.take(), message) | kTraded;
    ++slots_held_;
    if (in_.maps_slab.load(std::memory_order_relaxed)) {
      if (const std::optional<uint32_t> slot = shared_.slab.hold(message)) return *slot | kInSlab;
    }
    return fill(slots_.own.take(), message) | (offer_slab() ? kOffersSlab : 0);
  }

  // Passes the slab to the peer, once. Returns true if it goes with this message.
  bool offer_slab() {
    if (has_offered_slab_) return false;
    const os::Descriptor& segment = shared_.slab.segment();
    has_offered_slab_ = segment && shared_.passed.pass(segment, envelope());
    return has_offered_slab_;
  }

  PassedSegments::Envelope envelope() const { return {socket_.get(), &in_, sent_}; }

  uint32_t fill(uint32_t slot, const Message& message) {
    copy(address_of(slot), message.data, message.header.size);
    return slot;
  }

  std::byte* address_of(uint32_t slot) const {
    return segment_.data() + shared_.layout.slot_offset(slot);
  }

  [[gnu::noinline]] const std::byte* locate_zero_copy(const Cell& cell) {
    BufferRef ref;
    std::memcpy(&ref, cell.payload, sizeof ref);
    if (ref.opens != 0) imported_.open(ref.index, socket_.next_segment());
    std::byte* payload = imported_.locate(ref, header_.size);
    writable_ = ref.may_overwrite != 0 ? payload : nullptr;
    return payload;
  }

  [[gnu::noinline]] const std::byte* locate_payload(const Cell& cell) {
    const uint32_t number = number_of(in_slot_);
    const size_t slot_bytes = shared_.layout.slot_bytes();
    if (header_.size <= slot_bytes) {
      if (in_slot_ == kZeroCopy) return locate_zero_copy(cell);
      if ((in_slot_ & kInSlab) == 0 && number < SegmentLayout::kSlots) {
        if ((in_slot_ & kOffersSlab) != 0) map_slab();
        return address_of(number);
      }
      if (number < peer_slab_.size() / slot_bytes) return peer_slab_.data() + number * slot_bytes;
    }
    fail(CONVOKE_ERROR_SYSTEM, "a peer's message lies outside its shared segment");
  }

  [[gnu::cold]] void map_slab() try {
    peer_slab_ = os::Mapping::of_segment(socket_.next_segment());
    out_.maps_slab.store(true, std::memory_order_relaxed);
  } catch (const Error& error) {
    log(CONVOKE_LOG_DEBUG, "rank {} sends copies of its messages: {}", peer_, error.message);
  }

  void wake_peer() {
    const uint32_t sleep = in_.sleep.load(std::memory_order_relaxed);
    if (sleep == 0 || sleep == sleep_ended_) return;
    sleep_ended_ = sleep;
    socket_.wake_peer();
  }

  Queue& out_;
  const Queue& in_;
  uint32_t sent_ = 0;
  uint32_t finished_ = 0;  // those reported complete; a zero-copy one holds back the rest
  uint32_t unreleased_ = 0;
  uint32_t reclaimed_ = 0;
  uint32_t slots_held_ = 0;
  uint32_t slot_of_message_[kCellsPerQueue] = {};

  uint32_t taken_ = 0;
  Header header_;
  const std::byte* payload_ = nullptr;  // of the message that `peek` has found
  std::byte* writable_ = nullptr;       // the same, if this rank may overwrite it
  uint32_t in_slot_ = kNoSlot;

  uint32_t sleeps_ = 1;       // stays odd, so it is never zero
  uint32_t sleep_ended_ = 0;  // the last of the peer's sleeps that this rank has woken it from
  bool has_offered_slab_ = false;
  const int peer_;
  Shared& shared_;
  PairSlots slots_;
  SideSocket socket_;
  os::Mapping segment_;
  os::Mapping peer_slab_;
  ExportedRegions exported_;
  ImportedRegions imported_;
  Overwritable overwritable_;
};

class ShmTransport final : public Transport {
 public:
  explicit ShmTransport(const LaneShape& shape) : shared_(shape) {}

  std::unique_ptr<Channel> open(int peer, Connection connection) override {
    if (connection.segment.size() < shared_.layout.bytes()) {
      fail(CONVOKE_ERROR_SYSTEM, "a pair's shared segment has {} bytes, and needs {}",
           connection.segment.size(), shared_.layout.bytes());
    }
    const int side = shared_.rank < peer ? 0 : 1;
    return std::make_unique<ShmChannel>(shared_, side, peer, std::move(connection));
  }

 private:
  Shared shared_;
};

}  // namespace
}  // namespace convoke::shm

std::unique_ptr<convoke::Transport> convoke::make_shm_transport(const LaneShape& shape) {
  return std::make_unique<shm::ShmTransport>(shape);
}
