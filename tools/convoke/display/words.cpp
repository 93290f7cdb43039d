#include "display/words.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace convoke::tool {
namespace {

std::string scaled(double value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= step && unit + 1 != units.end(); ++unit) value /= step;
  return text("{} {}", three_digits(value), *unit);
}

}  // namespace

std::string three_digits(double value) {
  return value >= 100 ? text("{:.0f}", value) : text("{:.3g}", value);
}

std::string in_bytes(uint64_t bytes) {
  return scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string in_bit_rate(double bits_per_second) {
  return scaled(bits_per_second, 1000, {"bit/s", "kbit/s", "Mbit/s", "Gbit/s"});
}

std::string in_microseconds(double microseconds) { return three_digits(microseconds) + " us"; }

std::string in_time(double microseconds) { return scaled(microseconds, 1000, {"us", "ms", "s"}); }

std::string in_ranges(std::vector<int> numbers) {
  std::ranges::sort(numbers);
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] <= numbers[last] + 1) ++last;
    ranges.push_back(numbers[first] == numbers[last]
                         ? text("{}", numbers[first])
                         : text("{}-{}", numbers[first], numbers[last]));
  }
  return joined(ranges, ",");
}

std::string counted(size_t count, const char* noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string joined(const std::vector<std::string>& pieces, const char* separator) {
  std::string result;
  for (const std::string& piece : pieces) {
    if (!result.empty() && !piece.empty()) result += separator;
    result += piece;
  }
  return result;
}

}  // namespace convoke::tool
