// The XLA FFI handlers that _rewrite.py puts in place of HLO's collectives.
#include <convoke.h>
#include <xla/ffi/api/ffi.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include "devices.hpp"
#include "requests.hpp"

namespace convoke::jax {
namespace {

namespace ffi = xla::ffi;

// Never destroyed, since XLA's threads may outlive the static objects.
Devices& devices() {
  static auto* const instance = new Devices;
  return *instance;
}

convoke_dtype dtype_of(const ffi::AnyBuffer& buffer) {
  switch (buffer.element_type()) {
    case ffi::PRED:
      return CONVOKE_BOOL;
    case ffi::S8:
      return CONVOKE_INT8;
    case ffi::S16:
      return CONVOKE_INT16;
    case ffi::S32:
      return CONVOKE_INT32;
    case ffi::S64:
      return CONVOKE_INT64;
    case ffi::U8:
      return CONVOKE_UINT8;
    case ffi::U16:
      return CONVOKE_UINT16;
    case ffi::U32:
      return CONVOKE_UINT32;
    case ffi::U64:
      return CONVOKE_UINT64;
    case ffi::F8E4M3FN:
      return CONVOKE_FLOAT8_E4M3;
    case ffi::F8E5M2:
      return CONVOKE_FLOAT8_E5M2;
    case ffi::F16:
      return CONVOKE_FLOAT16;
    case ffi::BF16:
      return CONVOKE_BFLOAT16;
    case ffi::F32:
      return CONVOKE_FLOAT32;
    case ffi::F64:
      return CONVOKE_FLOAT64;
    case ffi::C64:
      return CONVOKE_COMPLEX64;
    case ffi::C128:
      return CONVOKE_COMPLEX128;
    default:
      throw std::runtime_error("no reduction takes XLA's element type " +
                               std::to_string(static_cast<int>(buffer.element_type())));
  }
}

// One collective on one device.
struct Collective {
  int32_t self;
  int32_t chain;
  convoke_op op;
  DeviceIds ids;  // every group's, end to end
  std::span<const int32_t> group_sizes;
  ffi::RemainingArgs operands;
  ffi::RemainingRets results;
  Requests requests;

  // The last result carries no data. It only orders this call before the next one.
  size_t buffer_count() const { return results.size() - 1; }
  ffi::AnyBuffer operand(size_t index) const { return *operands.get<ffi::AnyBuffer>(index); }
  ffi::AnyBuffer result(size_t index) const { return **results.get<ffi::AnyBuffer>(index); }

  DeviceIds members() const {
    DeviceIds rest = ids;
    for (const int32_t size : group_sizes) {
      if (std::ranges::count(rest.first(size), self) != 0) return rest.first(size);
      rest = rest.subspan(size);
    }
    throw std::runtime_error("this program was not compiled for device " + std::to_string(self));
  }

  // Starts call(comm, operand, result, options) for each buffer.
  template <typename Call>
  void for_each_buffer(Call call) {
    const Group& group = devices().subgroup(self, members(), chain);
    for (size_t index = 0; index < buffer_count(); ++index) {
      requests.start(group, [&](const convoke_options* options) {
        return call(group.comm, operand(index), result(index), options);
      });
    }
  }

  void send(const ffi::AnyBuffer& buffer, int32_t target) {
    const Group& world = devices().world(self);
    requests.start(world, [&](const convoke_options* options) {
      return convoke_send(world.comm, buffer.untyped_data(), buffer.size_bytes(), CONVOKE_UINT8,
                          devices().rank(target), chain, options);
    });
  }

  void receive(const ffi::AnyBuffer& buffer, int32_t source) {
    const Group& world = devices().world(self);
    requests.start(world, [&](const convoke_options* options) {
      return convoke_recv(world.comm, buffer.untyped_data(), buffer.size_bytes(), CONVOKE_UINT8,
                          devices().rank(source), chain, nullptr, options);
    });
  }
};

void all_reduce(Collective& collective) {
  collective.for_each_buffer([&](auto* comm, auto in, auto out, auto* options) {
    return convoke_allreduce(comm, in.untyped_data(), out.untyped_data(), out.element_count(),
                             dtype_of(out), collective.op, options);
  });
}

void reduce_scatter(Collective& collective) {
  collective.for_each_buffer([&](auto* comm, auto in, auto out, auto* options) {
    return convoke_reduce_scatter(comm, in.untyped_data(), out.untyped_data(), out.element_count(),
                                  dtype_of(out), collective.op, options);
  });
}

void all_gather(Collective& collective) {
  collective.for_each_buffer([](auto* comm, auto in, auto out, auto* options) {
    return convoke_allgather(comm, in.untyped_data(), out.untyped_data(), in.size_bytes(),
                             CONVOKE_UINT8, options);
  });
}

// Each block is a buffer of its own, so messages save the two copies that packing would take.
void all_to_all(Collective& collective) {
  const DeviceIds members = collective.members();
  for (size_t peer = 0; peer < members.size(); ++peer) {
    collective.receive(collective.result(peer), members[peer]);
  }
  // Starting at its own position keeps the devices from all sending to the same one first.
  const size_t position = std::ranges::find(members, collective.self) - members.begin();
  for (size_t step = 1; step <= members.size(); ++step) {
    const size_t peer = (position + step) % members.size();
    collective.send(collective.operand(peer), members[peer]);
  }
}

void permute(Collective& collective) {
  for (size_t index = 0; index < collective.buffer_count(); ++index) {
    const ffi::AnyBuffer result = collective.result(index);
    bool is_target = false;
    for (size_t pair = 0; pair < collective.ids.size(); pair += 2) {
      const int32_t source = collective.ids[pair];
      const int32_t target = collective.ids[pair + 1];
      if (target == collective.self) collective.receive(result, source);
      if (source == collective.self) collective.send(collective.operand(index), target);
      is_target |= target == collective.self;
    }
    if (!is_target) std::memset(result.untyped_data(), 0, result.size_bytes());
  }
}

template <void (*start)(Collective&)>
ffi::Future handle(int32_t self, int32_t chain, int32_t op, ffi::Span<const int32_t> ids,
                   ffi::Span<const int32_t> group_sizes, ffi::RemainingArgs operands,
                   ffi::RemainingRets results) {
  Collective collective{.self = self,
                        .chain = chain,
                        .op = op,
                        .ids = {ids.begin(), ids.size()},
                        .group_sizes = {group_sizes.begin(), group_sizes.size()},
                        .operands = operands,
                        .results = results};
  try {
    start(collective);
  } catch (const std::exception& error) {
    collective.requests.fail(error.what());
  }
  return std::move(collective.requests).finish();
}

auto signature() {
  return ffi::Ffi::Bind()
      .Ctx<ffi::DeviceOrdinal>()  // on the CPU, JAX's global device id
      .Attr<int32_t>("chain")
      .Attr<int32_t>("op")
      .Attr<ffi::Span<const int32_t>>("devices")
      .Attr<ffi::Span<const int32_t>>("group_sizes")
      .RemainingArgs()
      .RemainingRets();
}

}  // namespace

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(convoke_xla_all_reduce, handle<all_reduce>, signature());
XLA_FFI_DEFINE_HANDLER_SYMBOL(convoke_xla_reduce_scatter, handle<reduce_scatter>, signature());
XLA_FFI_DEFINE_HANDLER_SYMBOL(convoke_xla_all_gather, handle<all_gather>, signature());
XLA_FFI_DEFINE_HANDLER_SYMBOL(convoke_xla_all_to_all, handle<all_to_all>, signature());
XLA_FFI_DEFINE_HANDLER_SYMBOL(convoke_xla_permute, handle<permute>, signature());

extern "C" {
void add_device(int32_t id, int process) { devices().add(id, process); }

// Returns null, or why it failed.
const char* attach_world(int32_t id, convoke_comm* world) {
  return devices().attach(id, world) == CONVOKE_OK ? nullptr : convoke_last_error();
}

void interrupt() { ++Requests::interrupts; }

uint64_t read_counter(convoke_counter counter) { return devices().count(counter); }
}

#pragma GCC visibility pop

}  // namespace convoke::jax
