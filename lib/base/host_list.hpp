// Slurm's notation for many hosts, such as "gpu[01-04,07],rack[1-2]n[1-8]".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace convoke {

// Commas or spaces separate names. A number is padded to the width of its range's first, and a
// name's last bracket varies fastest. Only expand() costs more than the length of the text.
class HostList {
 public:
  static constexpr uint64_t kMostExpanded = 1 << 20;

  // Throws an Error that quotes the list and says what is wrong with it. It has at least one host.
  explicit HostList(std::string_view list);

  uint64_t size() const { return size_; }  // stops at UINT64_MAX
  std::string first() const;

  // Throws an Error at once if there are more than kMostExpanded.
  std::vector<std::string> expand() const;

 private:
  struct Range {
    uint64_t low = 0;
    uint64_t high = 0;
    size_t width = 0;
  };

  // Some text, and the bracket that follows it if there is one.
  struct Part {
    std::string prefix;
    std::vector<Range> ranges;
  };

  using Pattern = std::vector<Part>;

  Pattern take_pattern(std::string_view& rest) const;
  std::vector<Range> read_ranges(std::string_view bracket) const;
  uint64_t count_hosts(const Pattern& pattern) const;
  [[noreturn]] void reject(std::string_view cause) const;

  std::string quoted_;
  std::vector<Pattern> patterns_;
  uint64_t size_ = 0;
};

}  // namespace convoke
