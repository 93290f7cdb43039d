#include "executor/device/engine.hpp"

#include <algorithm>
#include <cstring>

namespace convoke {
namespace {

using Verb = Step::Verb;

uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace

DeviceEngine::DeviceEngine(std::shared_ptr<Workspace> workspace)
    : workspace_(std::move(workspace)) {
  add(workspace_->scratch());
}

void DeviceEngine::add(std::span<const std::byte> buffer) {
  on_gpu_.emplace(address_of(buffer.data()), buffer.size());
  largest_ = std::max(largest_, buffer.size());
}

void DeviceEngine::remove(std::span<const std::byte> buffer) {
  on_gpu_.erase(on_gpu_.find({address_of(buffer.data()), buffer.size()}));
}

bool DeviceEngine::is_on_gpu(const void* pointer) const {
  const uintptr_t address = address_of(pointer);
  for (auto buffer = std::make_reverse_iterator(on_gpu_.upper_bound({address, SIZE_MAX}));
       buffer != on_gpu_.rend() && address - buffer->first < largest_; ++buffer) {
    if (address - buffer->first < buffer->second) return true;
  }
  return false;
}

Ticket DeviceEngine::start_copy(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes > 0) last_ticket_ = workspace_->device.submit(DeviceTask::copy(to, from, bytes), this);
  return last_ticket_;
}

void DeviceEngine::copy(std::byte* to, const std::byte* from, size_t bytes) {
  if (bytes == 0 || to == from) return;
  const bool uploads = is_on_gpu(to);
  if (uploads == is_on_gpu(from)) {
    uploads ? void(start_copy(to, from, bytes)) : void(std::memmove(to, from, bytes));
    return;
  }
  const std::span bounce = workspace_->bounce();
  for (size_t offset = 0; offset < bytes; offset += bounce.size()) {
    const size_t piece = std::min(bounce.size(), bytes - offset);
    if (uploads) std::memcpy(bounce.data(), from + offset, piece);
    workspace_->device.wait(uploads ? start_copy(to + offset, bounce.data(), piece)
                                    : start_copy(bounce.data(), from + offset, piece));
    if (!uploads) std::memcpy(to + offset, bounce.data(), piece);
  }
}

void DeviceEngine::compute(Verb verb, const Reduction& reduction, std::byte* out,
                           std::span<const void* const> operands, size_t bytes) {
  if (bytes == 0) return;
  if (verb == Verb::copy) {
    const auto* from = static_cast<const std::byte*>(operands[0]);
    mode == Mode::host ? copy(out, from, bytes) : void(start_copy(out, from, bytes));
  } else if (mode == Mode::host) {
    compute_on_host(verb, reduction, out, operands, bytes);
  } else {
    compute_on_gpu(verb, reduction, out, operands, bytes);
  }
}

void DeviceEngine::compute_on_gpu(Verb verb, const Reduction& reduction, std::byte* out,
                                  std::span<const void* const> operands, size_t bytes) {
  DeviceTask task{.out = out,
                  .bytes = bytes,
                  .dtype = reduction.dtype,
                  .op = reduction.op,
                  .divisor = verb == Verb::finish ? reduction.divisor : 1,
                  .source_count = static_cast<uint16_t>(operands.size()),
                  .scales = verb == Verb::scale};
  std::ranges::copy(reduction.factor, task.factor);
  std::ranges::transform(operands, task.sources, [](const void* operand) {
    return static_cast<const std::byte*>(operand);
  });
  last_ticket_ = workspace_->device.submit(task, this);
}

void DeviceEngine::compute_on_host(Verb verb, const Reduction& reduction, std::byte* out,
                                   std::span<const void* const> operands, size_t bytes) {
  const size_t stride = round_up(bytes, kCacheLine);
  const size_t fetched =
      std::ranges::count_if(operands, [this](const void* operand) { return is_on_gpu(operand); });
  std::byte* spare = host_copies_.reserve((fetched + 1) * stride);

  std::vector<const void*> on_host(operands.begin(), operands.end());
  for (const void*& operand : on_host) {
    if (!is_on_gpu(operand)) continue;
    copy(spare, static_cast<const std::byte*>(operand), bytes);
    operand = std::exchange(spare, spare + stride);
  }
  std::byte* result = is_on_gpu(out) ? spare : out;
  verb == Verb::scale
      ? reduction.scale(result, on_host[0], bytes)
      : reduction.apply(result, on_host, bytes, verb == Verb::finish, callback_workspace_);
  copy(out, result, bytes);
}

}  // namespace convoke
