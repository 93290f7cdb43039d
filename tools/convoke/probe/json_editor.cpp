#include "probe/json_editor.hpp"

#include <algorithm>

#include "topology/strict_json.hpp"

namespace convoke::tool {
namespace {

using Span = JsonEditor::Span;

constexpr const char* kSpaces = " \t\r\n";

}  // namespace

JsonEditor::JsonEditor(std::string original)
    : original_(std::move(original)), strict_(to_strict_json(original_)) {}

Span JsonEditor::top() const { return {strict_.find('{'), strict_.rfind('}') + 1}; }

std::optional<Span> JsonEditor::member(Span object, std::string_view key) const {
  const std::string quoted = '"' + std::string(key) + '"';
  for (const Span item : items(object)) {
    if (!text_of(item).starts_with(quoted)) continue;
    return Span{skip_spaces(strict_.find(':', item.begin + quoted.size()) + 1), item.end};
  }
  return std::nullopt;
}

std::vector<Span> JsonEditor::items(Span container) const {
  std::vector<Span> spans;
  for (size_t at = skip_spaces(container.begin + 1); at < container.end - 1;) {
    spans.push_back({at, end_of_item(at)});
    at = skip_spaces(skip_spaces(spans.back().end) + 1);
  }
  return spans;
}

std::string_view JsonEditor::text_of(Span span) const {
  return std::string_view(original_).substr(span.begin, span.end - span.begin);
}

void JsonEditor::replace(Span span, std::string replacement) {
  edits_.push_back({span, std::move(replacement)});
}

void JsonEditor::change_items(Span container, const std::vector<size_t>& removed,
                              const std::vector<std::string>& added) {
  const std::vector<Span> old = items(container);
  std::optional<Span> last_kept;
  for (size_t i = 0; i < old.size(); ++i) {
    if (std::ranges::binary_search(removed, i)) {
      remove(old[i]);
    } else {
      last_kept = old[i];
    }
  }
  if (removed.empty() && added.empty()) return;

  const std::optional<size_t> comma = last_kept ? comma_after(*last_kept) : std::nullopt;
  if (comma && added.empty()) replace({*comma, *comma + 1}, "");
  if (last_kept && !comma && !added.empty()) replace({last_kept->end, last_kept->end}, ",");

  // New items go after any comment on the last item.
  const size_t end = original_.find_last_not_of(kSpaces, container.end - 2) + 1;
  const std::string separator = separator_in(container);
  std::string appended;
  for (const std::string& item : added) {
    appended.append(appended.empty() ? "" : ",").append(separator).append(item);
  }
  if (!last_kept && separator == " ") appended.erase(0, 1);
  replace({end, end}, std::move(appended));
}

std::string JsonEditor::result() const {
  std::vector<Edit> edits = edits_;
  std::ranges::stable_sort(
      edits, {}, [](const Edit& edit) { return std::pair(edit.span.begin, edit.span.end); });
  std::string edited;
  size_t copied = 0;
  for (const auto& [span, replacement] : edits) {
    edited.append(text_of({copied, span.begin})).append(replacement);
    copied = span.end;
  }
  return edited.append(original_, copied);
}

size_t JsonEditor::skip_spaces(size_t at) const {
  return std::min(strict_.find_first_not_of(kSpaces, at), strict_.size());
}

// An item runs up to the next comma or closing bracket of its container.
size_t JsonEditor::end_of_item(size_t begin) const {
  size_t at = begin;
  for (int depth = 0;; at = strict_[at] == '"' ? end_of_json_string(strict_, at) : at + 1) {
    const char letter = strict_[at];
    depth += (letter == '[' || letter == '{') - (letter == ']' || letter == '}');
    if (depth < 0 || (depth == 0 && letter == ',')) break;
  }
  return strict_.find_last_not_of(kSpaces, at - 1) + 1;
}

// `strict_` lacks trailing commas. Converting only the text after the item keeps one.
std::optional<size_t> JsonEditor::comma_after(Span item) const {
  const size_t comma = to_strict_json(text_of({item.end, skip_spaces(item.end) + 1})).find(',');
  return comma == std::string::npos ? std::nullopt : std::optional(item.end + comma);
}

// If the item is alone on its lines, those go too.
void JsonEditor::remove(Span item) {
  const std::optional<size_t> comma = comma_after(item);
  if (comma == item.end) {
    ++item.end;
  } else if (comma) {
    replace({*comma, *comma + 1}, "");
  }
  const size_t before = original_.find_last_not_of(" \t", item.begin - 1);
  const size_t after = original_.find_first_not_of(" \t\r", item.end);
  if (original_[before] == '\n' && original_[after] == '\n') {
    item.begin = original_[before - 1] == '\r' ? before - 1 : before;
  }
  replace(item, "");
}

// A space if the container is on one line. Otherwise a new line, indented like its first item.
std::string JsonEditor::separator_in(Span container) const {
  const size_t newline = original_.find('\n', container.begin);
  if (newline >= container.end) return " ";
  const size_t first = skip_spaces(container.begin + 1);
  const size_t line = original_.rfind('\n', first) + 1;
  std::string indent(text_of({line, original_.find_first_not_of(" \t", line)}));
  if (line <= container.begin || first == container.end - 1) indent += "  ";
  return (original_[newline - 1] == '\r' ? "\r\n" : "\n") + indent;
}

}  // namespace convoke::tool
