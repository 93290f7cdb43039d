#include "harness.hpp"

#include <algorithm>
#include <sstream>

#include "support/catch.hpp"

using convoke::type_info;

namespace {

int mantissa_bits(convoke_dtype dtype) {
  switch (dtype) {
    case CONVOKE_FLOAT8_E4M3:
      return 3;
    case CONVOKE_FLOAT8_E5M2:
      return 2;
    case CONVOKE_FLOAT16:
      return 10;
    case CONVOKE_BFLOAT16:
      return 7;
    case CONVOKE_FLOAT32:
    case CONVOKE_COMPLEX64:
      return 23;
    case CONVOKE_FLOAT64:
    case CONVOKE_COMPLEX128:
      return 52;
    default:
      return 1;  // gives integers an assortment of edges too
  }
}

// Bit patterns of one component.
struct Landmarks {
  explicit Landmarks(convoke_dtype dtype)
      : sign(uint64_t{1} << (8 * component_size(dtype) - 1)),
        normal(uint64_t{1} << mantissa_bits(dtype)) {}

  uint64_t sign;
  uint64_t normal;
  uint64_t one = sign / 2 - normal;
  uint64_t infinity = sign - normal;
};

std::string hex_element(const Bytes& bytes, size_t index, size_t size) {
  std::ostringstream hex;
  for (size_t i = size; i-- > 0;) {
    hex << std::hex << bytes[index * size + i] / 16 << bytes[index * size + i] % 16;
  }
  return hex.str();
}

}  // namespace

Bytes Problem::result(const InstructionSet& set) const {
  std::vector<const void*> pointers(sources.size());
  std::ranges::transform(sources, pointers.begin(), [](const Bytes& s) { return s.data(); });
  Bytes out(sources[0].size(), 0xa5);
  kernel(set)(out.data(), pointers, count(), divisor);
  return out;
}

std::vector<InstructionSet> supported_sets() {
  std::vector<InstructionSet> sets;
  for (const InstructionSet& set : convoke::kernels::instruction_sets()) {
    if (set.is_supported()) sets.push_back(set);
  }
  return sets;
}

std::vector<convoke_dtype> all_types() {
  std::vector<convoke_dtype> types;
  for (int type = CONVOKE_INT8; type <= CONVOKE_COMPLEX128; ++type) {
    types.push_back(static_cast<convoke_dtype>(type));
  }
  return types;
}

void for_each_type_and_operator(const std::function<void(convoke_dtype, convoke_op)>& visit) {
  for (const convoke_dtype dtype : all_types()) {
    for (convoke_op op = CONVOKE_SUM; op <= CONVOKE_BXOR; ++op) {
      if (reference::has_operator(dtype, op)) visit(dtype, op);
    }
  }
}

void require_same(const Problem& problem, const InstructionSet& set, const Bytes& actual,
                  const Bytes& expected) {
  REQUIRE(actual.size() == expected.size());
  if (actual == expected) return;
  const size_t size = type_info(problem.dtype).size;
  const size_t index = (std::ranges::mismatch(actual, expected).in1 - actual.begin()) / size;
  std::string inputs;
  for (const Bytes& source : problem.sources) inputs += " " + hex_element(source, index, size);
  FAIL(set.name << ": " << type_info(problem.dtype).name << " "
                << convoke::kOperatorNames[problem.op] << " of" << inputs << " over "
                << problem.divisor << " gave " << hex_element(actual, index, size) << ", not "
                << hex_element(expected, index, size) << ", at " << index << " of "
                << problem.count());
}

void require_on_every_set(const Problem& problem, const Bytes& expected) {
  for (const InstructionSet& set : supported_sets()) {
    require_same(problem, set, problem.result(set), expected);
  }
}

void require_reference_result(const Problem& problem) {
  require_on_every_set(problem, problem.reference_result());
}

std::vector<uint64_t> special_values(convoke_dtype dtype) {
  const auto [sign, normal, one, infinity] = Landmarks(dtype);
  std::vector<uint64_t> values;
  for (const uint64_t magnitude :
       {uint64_t{0}, uint64_t{1}, normal - 1, normal, one - 1, one, one + 1, infinity - 1, infinity,
        infinity + 1, infinity + normal / 2, sign - 2, sign - 1}) {
    values.insert(values.end(), {magnitude, sign | magnitude});
  }
  return values;
}

Bytes pack(const std::vector<uint64_t>& values, size_t size) {
  Bytes bytes(values.size() * size);
  for (size_t i = 0; i < values.size(); ++i) std::memcpy(&bytes[i * size], &values[i], size);
  return bytes;
}

size_t component_size(convoke_dtype dtype) { return type_info(dtype).alignment; }

std::vector<Bytes> random_sources(convoke_dtype dtype, size_t sources, size_t count,
                                  std::mt19937_64& random) {
  const Landmarks marks(dtype);
  const std::vector<uint64_t> specials = special_values(dtype);
  const auto draw = [&]() -> uint64_t {
    const uint64_t bits = random();
    const uint64_t kind = random() % (4 * sources);
    if (kind == 0) return specials[bits % specials.size()];
    if (kind == 1) return bits;
    if (dtype == CONVOKE_BOOL) return kind < 4 ? 0 : bits;
    if (dtype < CONVOKE_BOOL) return bits | 1;  // even factors would soon make a product zero
    return (bits & marks.sign) | (marks.one - marks.normal + bits % (2 * marks.normal));
  };
  std::vector<Bytes> buffers(sources);
  std::vector<uint64_t> components(count * type_info(dtype).size / component_size(dtype));
  for (Bytes& buffer : buffers) {
    std::ranges::generate(components, draw);
    buffer = pack(components, component_size(dtype));
  }
  return buffers;
}
