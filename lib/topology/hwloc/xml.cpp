#include "topology/hwloc/xml.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/parse.hpp"

namespace convoke::topology {
namespace {

constexpr int kDeepest = 200;
constexpr std::string_view kSpaces = " \t\r\n";

class Reader {
 public:
  Reader(std::string_view xml, const std::string& file) : rest_(xml), file_(file) {}

  Element document() {
    if (rest_.starts_with("\xFF\xFE") || rest_.starts_with("\xFE\xFF")) {
      give_up("the file is in UTF-16; save it as UTF-8");
    }
    skip("\xEF\xBB\xBF");
    skip_blanks();
    if (rest_.empty()) give_up("the file holds no XML element");
    if (!rest_.starts_with('<')) give_up(text("this is not XML: it starts with '{}'", ahead()));
    Element root = element(0);
    skip_blanks();
    if (!rest_.empty()) give_up(text("'{}' follows the end of <{}>", ahead(), root.name));
    return root;
  }

 private:
  [[noreturn]] void give_up(const std::string& cause) const {
    refuse("{}, line {}: {}", file_, line_, cause);
  }

  [[noreturn]] void expected(std::string_view wanted, const Element& inside) const {
    if (rest_.find('>') == std::string_view::npos)
      cut_short(text("<{}>", inside.name), inside.line);
    give_up(text("expected {} in <{}>, not '{}'", wanted, inside.name, ahead()));
  }

  [[noreturn]] void cut_short(std::string_view inside, int first_line) const {
    const size_t length = rest_.find_last_not_of(kSpaces) + 1;
    refuse("{}, line {}: the file is cut short: it ends inside the {} of line {}", file_,
           line_ + std::ranges::count(rest_.substr(0, length), '\n'), inside, first_line);
  }

  std::string ahead() const {
    return parse::printable(rest_.substr(0, rest_.find_first_of("\r\n")), 30);
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += std::ranges::count(taken, '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool skip(std::string_view word) { return rest_.starts_with(word) && !take(word.size()).empty(); }
  void skip_spaces() { take(rest_.find_first_not_of(kSpaces)); }
  std::string name() { return parse::printable(take(rest_.find_first_of(" \t\r\n<>/=\"'"))); }

  bool skip_between(std::string_view start, std::string_view end, std::string_view what) {
    if (!skip(start)) return false;
    const size_t length = rest_.find(end);
    if (length == std::string_view::npos) cut_short(what, line_);
    take(length + end.size());
    return true;
  }

  bool skip_remark() {
    return skip_between("<!--", "-->", "comment") || skip_between("<?", "?>", "declaration") ||
           skip_between("<!DOCTYPE", ">", "DOCTYPE");
  }

  void skip_blanks() {
    do skip_spaces();
    while (skip_remark());
  }

  void read_attribute(Element& element) {
    const std::string key = name();
    if (key.empty()) expected("an attribute or '>'", element);
    skip_spaces();
    if (!skip("=")) expected(text("'=' after {}", key), element);
    skip_spaces();
    if (!rest_.starts_with('"') && !rest_.starts_with('\'')) {
      expected(text("a quoted value for {}", key), element);
    }
    const char quote = take(1).front();
    const std::string_view value = take(rest_.find_first_of(std::string{quote, '<'}));
    if (!skip({&quote, 1})) expected(text("a quote to end {}", key), element);
    if (!element.attributes.emplace(key, value).second) give_up(text("{} is given twice", key));
  }

  Element element(int depth) {
    if (depth > kDeepest) give_up(text("elements are nested more than {} deep", kDeepest));
    skip("<");
    Element result{.name = name(), .line = line_};
    if (result.name.empty()) expected("a name", result);
    for (skip_spaces(); !skip(">"); skip_spaces()) {
      if (skip("/>")) return result;
      read_attribute(result);
    }
    while (!skip("</")) {
      if (parse::trim(rest_).empty()) cut_short(text("<{}>", result.name), result.line);
      if (!rest_.starts_with('<')) {
        result.content += take(rest_.find('<'));
      } else if (!skip_remark()) {
        result.children.push_back(element(depth + 1));
      }
    }
    const std::string closed = name();
    skip_spaces();
    if (!skip(">")) expected("'>'", result);
    if (closed != result.name) {
      give_up(text("</{}> does not close the <{}> of line {}", closed, result.name, result.line));
    }
    return result;
  }

  std::string_view rest_;
  const std::string& file_;
  int line_ = 1;
};

}  // namespace

std::string Element::attribute(const std::string& key) const {
  const auto found = attributes.find(key);
  return found == attributes.end() ? "" : found->second;
}

Element parse_xml(std::string_view xml, const std::string& file) {
  return Reader(xml, file).document();
}

}  // namespace convoke::topology
