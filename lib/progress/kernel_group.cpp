#include "progress/kernel_group.hpp"

#include "progress/collective_lane.hpp"

namespace convoke {
namespace {

uint64_t load_word(const uint64_t& word) { return __atomic_load_n(&word, __ATOMIC_ACQUIRE); }
void set_word(uint64_t& word) { __atomic_store_n(&word, 1, __ATOMIC_RELEASE); }

}  // namespace

KernelGroup::KernelGroup(Device& device, int rank, int size)
    : device(device),
      rank_(rank),
      size_(size),
      window_(device.allocate(CONVOKE_MEMORY_DEVICE, device.window_bytes(size), false)),
      pinned_(device.allocate(CONVOKE_MEMORY_PINNED, sizeof(KernelStatus), false)),
      status_(*new (pinned_->bytes.data()) KernelStatus{}),
      peer_windows_(size) {
  const auto clear = DeviceTask::fill(window_->bytes.data(), {}, device.window_bytes(size));
  device.wait(device.submit(clear, this));
}

std::string KernelGroup::map_windows(std::span<const MemoryHandle> handles) {
  if (device.window_bytes(size_) == 0) return "this kind of GPU has no such kernel";
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_) continue;
    const ImportedMemory& window = *(peer_windows_[peer] = device.import(handles[peer]).get());
    if (window.bytes.size() < device.window_bytes(size_)) {
      return text("rank {} cannot map the memory of rank {}: {}", rank_, peer, window.problem);
    }
  }
  return "";
}

KernelCollective KernelGroup::describe(const CollectiveTask& task, uint64_t calls_made,
                                       bool for_graph) {
  const auto& [input, output] = task.binding;
  // The lane keeps the deadline of a call that it knows of.
  const bool has_timeout = for_graph && task.timeout != kForever;
  const uint64_t timeout =
      has_timeout ? std::chrono::nanoseconds(task.timeout).count() : UINT64_MAX;
  KernelCollective call{
      .status = &status_,
      .input = input.data,
      .output = output.data,
      .bytes = input.longest,
      .input_stride = input.stride,
      .output_stride = output.stride,
      .signature = mix(mix(task.call.fingerprint(), calls_made), ++kernels_described_),
      .ticket = for_graph ? 0 : ++last_ticket_,
      .timeout_nanoseconds = timeout,
      .rank = rank_,
      .size = size_,
      .dtype = task.reduction.dtype,
      .op = task.reduction.op,
      .divisor = task.reduction.divisor};
  for (int rank = 0; rank < size_; ++rank) {
    call.windows[rank] = (rank == rank_ ? window_->bytes : peer_windows_[rank]->bytes).data();
  }
  return call;
}

bool KernelGroup::has_finished(uint64_t ticket) const {
  return load_word(status_.finished) >= ticket;
}

std::optional<FailureReport> KernelGroup::failure() const {
  using Kind = FailureReport::Kind;
  const uint64_t word = load_word(status_.failure);
  if (word == KernelStatus::none) return std::nullopt;
  const uint64_t failure = word % (uint64_t{1} << KernelStatus::kPeerShift);
  return FailureReport{.kind = failure == KernelStatus::mismatch    ? Kind::mismatch
                               : failure == KernelStatus::departure ? Kind::closed
                                                                    : Kind::deadline,
                       .ranks = {static_cast<int>(word >> KernelStatus::kPeerShift)}};
}

std::vector<int> KernelGroup::awaited_ranks() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < size_; ++rank) {
    if (load_word(status_.waits_for[rank]) != 0) ranks.push_back(rank);
  }
  return ranks;
}

void KernelGroup::stop() { set_word(status_.stop); }

void KernelGroup::note_departure(int rank) { set_word(status_.has_departed[rank]); }

}  // namespace convoke
