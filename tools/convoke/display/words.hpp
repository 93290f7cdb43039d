// Quantities and lists, as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace convoke::tool {

std::string in_bytes(uint64_t bytes);                 // "48 KiB", "1.25 MiB"
std::string in_bit_rate(double bits_per_second);      // "400 Mbit/s"
std::string in_microseconds(double microseconds);     // "0.35 us", "1200 us"
std::string in_time(double microseconds);             // "0.35 us", "1.2 ms"
std::string three_digits(double value);               // "0.35", "12.5", "1200"
std::string in_ranges(std::vector<int> numbers);      // "0-3,8"
std::string counted(size_t count, const char* noun);  // "1 core", "2 cores"

// Leaves out the pieces that are empty.
std::string joined(const std::vector<std::string>& pieces, const char* separator = ", ");

}  // namespace convoke::tool
