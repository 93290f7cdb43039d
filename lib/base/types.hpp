// Facts about the C ABI's element types, operators and transports.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "convoke.h"

namespace convoke {

struct TypeInfo {
  std::string_view name;
  size_t size;
  size_t alignment;
};

// Indexed by convoke_dtype.
inline constexpr auto kTypes = std::to_array<TypeInfo>({
    {"unknown", 0, 1},
    {"int8", 1, 1},
    {"int16", 2, 2},
    {"int32", 4, 4},
    {"int64", 8, 8},
    {"uint8", 1, 1},
    {"uint16", 2, 2},
    {"uint32", 4, 4},
    {"uint64", 8, 8},
    {"bool", 1, 1},
    {"float8_e4m3", 1, 1},
    {"float8_e5m2", 1, 1},
    {"float16", 2, 2},
    {"bfloat16", 2, 2},
    {"float32", 4, 4},
    {"float64", 8, 8},
    {"complex64", 8, 4},
    {"complex128", 16, 8},
});

// An unknown type has size 0.
constexpr const TypeInfo& type_info(uint32_t dtype) {
  return kTypes[dtype < kTypes.size() ? dtype : 0];
}

// Indexed by the built-in values of convoke_op.
inline constexpr auto kOperatorNames = std::to_array<std::string_view>(
    {"unknown", "sum", "prod", "min", "max", "avg", "band", "bor", "bxor"});

constexpr bool is_built_in(convoke_op op) { return op >= CONVOKE_SUM && op <= CONVOKE_BXOR; }

// Indexed by convoke_transport.
inline constexpr auto kTransportNames =
    std::to_array<std::string_view>({"none", "shm", "tcp", "verbs", "fabric"});

struct TransportSet {
  static constexpr TransportSet all() { return {(1U << kTransportNames.size()) - 2}; }
  static constexpr TransportSet only(convoke_transport transport) { return {1U << transport}; }

  constexpr bool has(convoke_transport transport) const { return (bits >> transport & 1U) != 0; }
  constexpr void add(convoke_transport transport) { bits |= 1U << transport; }
  constexpr void remove(convoke_transport transport) { bits &= ~(1U << transport); }

  // Every transport after tcp counts as RDMA.
  constexpr bool has_rdma() const {
    return ((bits & all().bits) >> (CONVOKE_TRANSPORT_TCP + 1)) != 0;
  }

  uint32_t bits = 0;
};

}  // namespace convoke
