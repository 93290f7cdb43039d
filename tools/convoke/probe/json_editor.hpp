// Changes values in a JSON text, and leaves its comments and layout alone. Parsing it and writing
// it out again would lose them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace convoke::tool {

// The text must be valid, though it may have comments and trailing commas. Edits take effect in
// `result`, and must not overlap.
class JsonEditor {
 public:
  struct Span {
    size_t begin = 0;
    size_t end = 0;
  };

  explicit JsonEditor(std::string original);

  Span top() const;
  std::optional<Span> member(Span object, std::string_view key) const;
  std::vector<Span> items(Span container) const;  // a list's elements, or an object's members
  std::string_view text_of(Span span) const;

  void replace(Span span, std::string replacement);

  // Removes the items at the ascending positions `removed`, and adds `added` at the end. Call it
  // once for each list or object.
  void change_items(Span container, const std::vector<size_t>& removed,
                    const std::vector<std::string>& added);

  std::string result() const;

 private:
  struct Edit {
    Span span;
    std::string replacement;
  };

  size_t skip_spaces(size_t at) const;
  size_t end_of_item(size_t begin) const;
  std::optional<size_t> comma_after(Span item) const;
  void remove(Span item);
  std::string separator_in(Span container) const;

  std::string original_;
  std::string strict_;  // with spaces for its comments and trailing commas
  std::vector<Edit> edits_;
};

}  // namespace convoke::tool
