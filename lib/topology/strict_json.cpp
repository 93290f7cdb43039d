#include "topology/strict_json.hpp"

#include <algorithm>

namespace convoke {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Of the comment at the start of `rest`. 0 if there is none.
size_t comment_length(std::string_view rest) {
  if (rest.starts_with("//")) return std::min(rest.find_first_of("\r\n"), rest.size());
  return rest.starts_with("/*") && rest.find("*/", 2) != kNowhere ? rest.find("*/", 2) + 2 : 0;
}

bool is_one_of(char letter, std::string_view letters) { return letters.find(letter) != kNowhere; }

}  // namespace

std::string to_strict_json(std::string_view json) {
  std::string strict(json);
  char previous = ',';                  // the last byte that is neither a space nor in a comment
  size_t comma_after_value = kNowhere;  // if `previous` is one
  for (size_t at = 0; at < json.size();) {
    const char letter = json[at];
    if (letter == '/') {
      const size_t end = at + comment_length(json.substr(at));
      if (end == at) break;
      for (; at < end; ++at) strict[at] = json[at] == '\n' ? '\n' : ' ';
      continue;
    }
    if (!is_one_of(letter, " \t\r\n")) {
      if (is_one_of(letter, "]}") && comma_after_value != kNowhere) strict[comma_after_value] = ' ';
      comma_after_value = letter == ',' && !is_one_of(previous, ",:[{") ? at : kNowhere;
      previous = letter;
    }
    at = letter == '"' ? end_of_json_string(json, at) : at + 1;
  }
  return strict;
}

size_t end_of_json_string(std::string_view json, size_t quote) {
  size_t at = quote + 1;
  while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
  return std::min(at + 1, json.size());
}

}  // namespace convoke
