// The GPU's kernels give the bits of the CPU's.
#include "reduce/kernels.hpp"

#include <cstring>

#include "memory/device.hpp"
#include "memory/vendor.hpp"
#include "support.hpp"

namespace convoke::test {
namespace {

constexpr size_t kSlot = 8192;  // bytes for each source, and for the result
constexpr size_t kSlots = 6;

struct Shape {
  size_t sources;
  size_t count;
  size_t offset;  // in elements
  bool in_place;
};

// With whole packs and a tail, misaligned, with only a tail, and with one source.
constexpr Shape kShapes[] = {
    {2, 499, 0, false}, {5, 333, 0, true}, {3, 257, 1, false}, {2, 1, 0, true}, {1, 100, 0, false}};

// Any bits at all bring NaNs, infinities and subnormals. The others round.
Bytes fill_slots(Random& random, convoke_dtype dtype, bool any_bits) {
  if (any_bits) return random.bytes(kSlots * kSlot);
  return rounding_elements(random, dtype, kSlots * kSlot / convoke_dtype_size(dtype));
}

class Bench {
 public:
  Bench() : memory_(Bytes(kSlots * kSlot)), device_(*vendor_in_use().current_device()) {}

  Device& device() { return device_; }

  void compare(Bytes slots, convoke_dtype dtype, convoke_op op, Shape shape, bool scales) {
    CAPTURE(dtype, op, shape.sources, shape.count, scales);
    const size_t width = convoke_dtype_size(dtype);
    const auto place = [&](uint8_t* base, size_t slot) {
      return reinterpret_cast<std::byte*>(base + slot * kSlot + shape.offset * width);
    };
    const size_t out = shape.in_place ? 0 : kSlots - 1;
    DeviceTask task{.out = place(memory_.data(), out),
                    .bytes = shape.count * width,
                    .dtype = dtype,
                    .op = op,
                    .divisor = op == CONVOKE_AVG ? 7U : 1U,
                    .source_count = static_cast<uint16_t>(scales ? 1 : shape.sources),
                    .scales = scales};
    std::memcpy(task.factor, place(slots.data(), 1), width);
    std::vector<const void*> sources;
    for (size_t i = 0; i < task.source_count; ++i) {
      task.sources[i] = place(memory_.data(), i);
      sources.push_back(place(slots.data(), i));
    }

    ok(cuMemcpyAsync(address_of(memory_.data()), address_of(slots.data()), slots.size(), copies_));
    ok(cuStreamSynchronize(copies_));
    device_.wait(device_.submit(task, this));
    if (scales) {
      find_scale_kernel(dtype)(place(slots.data(), out), sources[0], task.factor, shape.count);
    } else {
      find_reduce_kernel(dtype, op)(place(slots.data(), out), sources, shape.count, task.divisor);
    }
    CHECK((memory_.read<uint8_t>(copies_) == slots));
  }

 private:
  Memory memory_;
  Stream copies_;
  Device& device_;
};

}  // namespace

TEST_CASE("every type and operator gives the CPU's bits, launched or from a held stream") {
  use_gpu();
  Bench bench;
  const Stream stream;
  const bool held = GENERATE(false, true);
  const auto hold = held ? bench.device().create_event({.holds = true}) : nullptr;
  if (held) hold->record(static_cast<CUstream>(stream));
  Random random(held ? 1 : 2);
  for (const convoke_dtype dtype : all_types()) {
    const Bytes slots = fill_slots(random, dtype, held);
    for (const Shape& shape : kShapes) {
      for (const convoke_op op : all_operators()) {
        if (has_operator(dtype, op)) bench.compare(slots, dtype, op, shape, false);
      }
      if (dtype != CONVOKE_BOOL) bench.compare(slots, dtype, CONVOKE_SUM, shape, true);
    }
  }
}

TEST_CASE("a held stream's kernel takes a task of any size, with any number of sources") {
  use_gpu();
  Device& device = *vendor_in_use().current_device();
  const Memory input(ramp(kFew + kMostDeviceSources, 0)), output((Numbers(kFew)));
  const Stream stream, reader;
  const auto hold = device.create_event({.holds = true});
  hold->record(static_cast<CUstream>(stream));
  for (const int sources : {1, 10, 11, int{kMostDeviceSources}}) {
    for (const size_t count : {size_t{100}, kFew}) {
      DeviceTask task{.out = reinterpret_cast<std::byte*>(output.data()),
                      .bytes = count * sizeof(int32_t),
                      .dtype = CONVOKE_INT32,
                      .op = CONVOKE_SUM,
                      .divisor = 1,
                      .source_count = static_cast<uint16_t>(sources)};
      for (int i = 0; i < sources; ++i) {
        task.sources[i] = reinterpret_cast<std::byte*>(input.data()) + i * sizeof(int32_t);
      }
      device.wait(device.submit(task, &device));
      Numbers sums = output.read(reader);
      sums.resize(count);
      CHECK((sums == ramp(count, sources * (sources - 1) / 2, sources)));
    }
  }
}

}  // namespace convoke::test
