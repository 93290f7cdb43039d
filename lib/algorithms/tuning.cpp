#include "algorithms/tuning.hpp"

#include <array>
#include <bit>

#include "base/wire.hpp"

namespace convoke {
namespace {

using Figures = std::array<int64_t, sizeof(Tuning) / sizeof(int64_t)>;

}  // namespace

std::string encode(const Tuning& tuning) {
  WireWriter writer;
  for (const int64_t figure : std::bit_cast<Figures>(tuning)) writer.put(figure);
  return writer.bytes();
}

Tuning decode_tuning(std::string_view bytes) {
  WireReader reader(bytes);
  Figures figures;
  for (int64_t& figure : figures) figure = reader.get<int64_t>();
  return std::bit_cast<Tuning>(figures);
}

}  // namespace convoke
