// Shared memory. The Unix socket under a channel passes the segments, wakes a sleeping peer, and
// closes when the peer dies.
#include "transports/shm/shm.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "base/copy.hpp"
#include "os/processors.hpp"
#include "os/shared_memory.hpp"
#include "topology/placement.hpp"
#include "transports/shm/recall.hpp"
#include "transports/shm/segment.hpp"
#include "transports/shm/slab.hpp"
#include "transports/shm/traded_slots.hpp"
#include "transports/shm/windows.hpp"

namespace convoke::shm {
namespace {

// ThreadSanitizer refuses fences, and cannot follow memory that is mapped twice anyway.
void fence([[maybe_unused]] std::memory_order order) {
#ifndef __SANITIZE_THREAD__
  std::atomic_thread_fence(order);
#endif
}

// This rank's segment.
struct Outbox {
  explicit Outbox(const LaneShape& shape)
      : rank(shape.rank),
        layout(shape),
        segment(os::create_segment(layout.bytes())),
        mapping(os::Mapping::of_segment(segment)),
        slab(mapping.data(), layout) {
    topology::prefer_numa_node(mapping.data(), mapping.size(), topology::confined_numa_node());
  }

  int rank;
  SegmentLayout layout;
  os::Descriptor segment;
  os::Mapping mapping;
  Slab slab;
};

class ShmChannel final : public Channel {
 public:
  ShmChannel(Outbox& outbox, int peer, os::Descriptor socket)
      : outbox_(outbox),
        peer_(peer),
        out_(*SegmentLayout::queue(outbox.mapping.data(), peer)),
        socket_(std::move(socket)) {
    // A peer that has gone may still have left its own segment, and messages in it.
    if (!os::send_descriptor(socket_.get(), outbox.segment) && errno != EPIPE &&
        errno != ECONNRESET) {
      fail_with_errno("pass a shared segment");
    }
  }

  size_t send(std::span<const Message> queue) override {
    const uint32_t sent_before = sent_;
    size_t published = sent_ - finished_;
    while (published < queue.size() && make_room_for(queue[published])) publish(queue[published++]);
    if (sent_ != sent_before) wake_peer();
    const uint32_t finished_before = finished_;
    finished_ = loans_ == 0 ? sent_ : first_open_loan();
    return finished_ - finished_before;
  }

  const Header* peek() override {
    if (payload_ != nullptr) return &header_;
    if (!attached()) return nullptr;
    const Cell& cell = in_->cells[Queue::place_of(taken_)];
    if (cell.number.load(std::memory_order_acquire) != taken_ + 1) return nullptr;
    header_ = {cell.tag, cell.size};
    in_slot_ = cell.slot;
    const bool is_in_cell = in_slot_ == kNoSlot && header_.size <= sizeof cell.payload;
    payload_ = is_in_cell ? cell.payload : locate_payload(cell);
    reclaim_up_to(cell.taken);
    return &header_;
  }

  const std::byte* borrow() override { return payload_; }

  // Either this sees the recall, or the owner's `outlast_claim` sees the claim.
  std::byte* claim() override {
    if (claimable_ == nullptr) return nullptr;
    out_.claim.store(1 + taken_ % kCellsPerQueue, std::memory_order_seq_cst);
    return in_->recalled.load(std::memory_order_seq_cst) == 0 ? claimable_ : nullptr;
  }

  void release() override {
    if (in_slot_ == kLent) return return_loan();
    if (in_slot_ != kNoSlot && (in_slot_ & kTraded) != 0) traded_.keep(in_slot_);
    count_as_taken();
  }

  bool receive(std::byte* destination) override {
    copy(destination, payload_, header_.size);
    release();
    return true;
  }

  bool receive_past_caches(std::byte* destination) override {
    copy_past_caches(destination, payload_, header_.size);
    release();
    return true;
  }

  // Peers may go on reading what they were lent, but then find out that they cannot use it.
  void quiesce() override {
    out_.claim.store(0, std::memory_order_release);
    out_.recalled.store(1, std::memory_order_seq_cst);
    fence(std::memory_order_release);
  }

  // By a second call, the tiles are the caller's again.
  void outlast_claim(Time limit) noexcept override {
    if (in_ != nullptr) recall(std::exchange(overwritable_, {}), *in_, socket_.get(), limit);
  }

  bool closed() const override { return closed_; }

  void look_for_close() override { read_socket(); }

  void show_cpu(int cpu) override { out_.cpu.store(1 + cpu, std::memory_order_relaxed); }

  std::optional<int> peer_cpu() const override {
    const int shown = in_ != nullptr ? in_->cpu.load(std::memory_order_relaxed) : 0;
    return shown > 0 ? std::optional(shown - 1) : std::nullopt;
  }

  pollfd arm(Interest /*interest*/) override {
    sleeps_ += 2;
    out_.sleep.store(sleeps_, std::memory_order_seq_cst);
    return {socket_.get(), POLLIN, 0};
  }

  void disarm(short ready_events) override {
    out_.sleep.store(0, std::memory_order_relaxed);
    if (ready_events != 0) read_socket();
  }

 private:
  static bool fits_in_cell(const Message& message) {
    return message.header.size <= sizeof(Cell::payload);
  }

  // The number of the first message that lends a buffer which the peer still needs, or `sent_`.
  [[gnu::noinline]] uint32_t first_open_loan() {
    if (attached()) reclaim_up_to(in_->taken.load(std::memory_order_acquire));
    uint32_t number = reclaimed_;
    while (number != sent_ && slot_of_message_[number % kCellsPerQueue] != kLent) ++number;
    return number;
  }

  // A rank that has read a message is likely to send one soon.
  void count_as_taken() {
    os::prefetch_to_write(&out_.cells[Queue::place_of(sent_)]);
    payload_ = nullptr;
    out_.taken.store(++taken_, std::memory_order_release);
    wake_peer();
  }

  // A seqlock's reader: had this rank seen a write from after the recall, it would see the recall.
  [[gnu::noinline]] void return_loan() {
    fence(std::memory_order_acquire);
    const bool recalled = in_->recalled.load(std::memory_order_relaxed) != 0;
    if (std::exchange(claimable_, nullptr)) out_.claim.store(0, std::memory_order_release);
    count_as_taken();
    if (recalled) throw LoanRecalled{peer_};
  }

  bool has_room_for(const Message& message) const {
    return sent_ - reclaimed_ < kCellsPerQueue &&
           (fits_in_cell(message) || slots_held_ < kSlotsPerPeer || can_trade(message));
  }

  bool can_trade(const Message& message) const {
    return message.has_few_receivers && traded_.has_one();
  }

  bool make_room_for(const Message& message) {
    if (has_room_for(message)) return true;
    if (attached()) reclaim_up_to(in_->taken.load(std::memory_order_acquire));
    return has_room_for(message);
  }

  void reclaim_up_to(uint32_t taken) {
    if (taken - reclaimed_ > sent_ - reclaimed_) return;  // older news than this rank has
    if (loans_ + slots_held_ > 0) free_payloads_up_to(taken);
    reclaimed_ = taken;
  }

  [[gnu::noinline]] void free_payloads_up_to(uint32_t taken) {
    for (; reclaimed_ != taken; ++reclaimed_) {
      const uint32_t slot = slot_of_message_[reclaimed_ % kCellsPerQueue];
      if (slot == kLent) --loans_;
      if (slot >= kTraded) continue;
      outbox_.slab.drop(slot);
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

  // Returns the cell's slot.
  [[gnu::noinline]] uint32_t stow(const Message& message, Cell& cell) {
    if (message.lending != Lending::none) {
      if (auto loan = lent_.lend(message.data, message.header.size, socket_.get())) {
        // A recall must be able to see the peer's claim.
        if (message.lending == Lending::to_overwrite && attached()) {
          loan->may_overwrite = 1;
          overwritable_[sent_ % kCellsPerQueue] = {message.data, message.header.size};
        }
        std::memcpy(cell.payload, &*loan, sizeof *loan);
        ++loans_;
        return kLent;
      }
    }
    if (can_trade(message)) {
      const uint32_t slot = traded_.take([this] { return outbox_.slab.take_free_slot(); });
      copy(address_of(slot, outbox_.mapping, inbox_), message.data, message.header.size);
      return slot;
    }
    const uint32_t slot = outbox_.slab.hold(message);
    ++slots_held_;
    return slot;
  }

  static uint32_t number_of(uint32_t slot) { return slot & ~(kTraded | kOfReceiver); }

  std::byte* address_of(uint32_t slot, const os::Mapping& sender,
                        const os::Mapping& receiver) const {
    return ((slot & kOfReceiver) != 0 ? receiver : sender).data() +
           outbox_.layout.slot_offset(number_of(slot));
  }

  [[gnu::noinline]] const std::byte* locate_loan(const Cell& cell) {
    Loan loan;
    std::memcpy(&loan, cell.payload, sizeof loan);
    // The segment was sent before the cell, but may lie behind some wake-up calls.
    while (!borrowed_.can_locate(loan) && read_socket()) continue;
    std::byte* payload = borrowed_.locate(loan, header_.size);
    claimable_ = loan.may_overwrite != 0 ? payload : nullptr;
    return payload;
  }

  [[gnu::noinline]] const std::byte* locate_payload(const Cell& cell) {
    const uint32_t slot = in_slot_;
    const SegmentLayout& layout = outbox_.layout;
    if (number_of(slot) < layout.slots() && header_.size <= layout.slot_bytes()) {
      return address_of(slot, inbox_, outbox_.mapping);
    }
    if (slot == kLent && header_.size <= layout.slot_bytes()) return locate_loan(cell);
    fail(CONVOKE_ERROR_SYSTEM, "a peer's message lies outside its shared segment");
  }

  // A peer that has not passed its segment yet cannot be asleep on this channel.
  void wake_peer() {
    if (!attached()) return;
    const uint32_t sleep = in_->sleep.load(std::memory_order_relaxed);
    if (sleep == 0 || sleep == sleep_ended_) return;
    sleep_ended_ = sleep;
    ::send(socket_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  bool attached() {
    if (in_ == nullptr && !closed_) read_socket();
    return in_ != nullptr;
  }

  // True if there was anything.
  [[gnu::cold]] bool read_socket() {
    auto [closed, any, segment] = os::receive_descriptor(socket_.get());
    closed_ = closed_ || closed;
    if (segment && in_ != nullptr)
      borrowed_.add_segment(std::move(segment));
    else if (segment)
      attach(segment);
    return any;
  }

  void attach(const os::Descriptor& segment) {
    inbox_ = os::Mapping::of_segment(segment);
    if (inbox_.size() != outbox_.layout.bytes()) {
      fail(CONVOKE_ERROR_SYSTEM, "a peer's shared segment has {} bytes instead of {}",
           inbox_.size(), outbox_.layout.bytes());
    }
    in_ = SegmentLayout::queue(inbox_.data(), outbox_.rank);
  }

  Outbox& outbox_;
  int peer_;
  Queue& out_;
  uint32_t sent_ = 0;
  uint32_t finished_ = 0;  // those that `send` has said so of; a loan holds back the ones after it
  uint32_t loans_ = 0;
  uint32_t reclaimed_ = 0;
  uint32_t slots_held_ = 0;
  uint32_t slot_of_message_[kCellsPerQueue] = {};

  const Queue* in_ = nullptr;
  uint32_t taken_ = 0;
  Header header_;
  const std::byte* payload_ = nullptr;  // of the message that `peek` has found
  std::byte* claimable_ = nullptr;      // the same, if it is lent to overwrite
  uint32_t in_slot_ = kNoSlot;

  uint32_t sleeps_ = 1;       // stays odd, so it is never zero
  uint32_t sleep_ended_ = 0;  // the peer's last sleep that this rank has ended
  bool closed_ = false;
  os::Descriptor socket_;
  os::Mapping inbox_;
  TradedSlots traded_;
  OutgoingWindows lent_;
  IncomingWindows borrowed_;
  Overwritable overwritable_;
};

class ShmTransport final : public Transport {
 public:
  explicit ShmTransport(const LaneShape& shape) : outbox_(shape) {}

  std::unique_ptr<Channel> open(int peer, Connection connection) override {
    return std::make_unique<ShmChannel>(outbox_, peer, std::move(connection.socket));
  }

 private:
  Outbox outbox_;
};

}  // namespace
}  // namespace convoke::shm

std::unique_ptr<convoke::Transport> convoke::make_shm_transport(const LaneShape& shape) {
  return std::make_unique<shm::ShmTransport>(shape);
}
