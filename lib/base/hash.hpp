// A hash that is the same on every rank and processor. It guards against accidents, not attackers.
#pragma once

#include <cstdint>
#include <string_view>

namespace convoke {

// Folds `value` into `hash`. Changing either one alone always changes the result.
constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  hash = (hash + kGoldenRatio) * kGoldenRatio;
  hash = (hash ^ (hash >> 32) ^ value) * kGoldenRatio;
  return hash ^ (hash >> 29);
}

constexpr uint64_t mix(uint64_t hash, std::string_view bytes) {
  for (const char byte : bytes) hash = mix(hash, static_cast<unsigned char>(byte));
  return mix(hash, bytes.size());
}

}  // namespace convoke
