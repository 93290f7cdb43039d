#include "topology/hwloc/export.hpp"

#include <hwloc.h>

#include <algorithm>
#include <memory>
#include <set>
#include <sstream>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "base/read_file.hpp"
#include "topology/hwloc/xml.hpp"

namespace convoke::topology {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// Such as "0x00000303,,0x0000000f". Only the words in the middle may be left out.
bool is_bitmap(const std::string& value) {
  const auto words = parse::split(value, ',');
  return !words.front().empty() && !words.back().empty() &&
         std::ranges::all_of(words,
                             [](std::string_view word) {
                               return word.empty() ||
                                      (word.starts_with("0x") && word.size() > 2 &&
                                       word.find_first_not_of("0123456789abcdefABCDEF", 2) ==
                                           std::string_view::npos);
                             }) &&
         value.find_first_of(" \t\r\n") == std::string::npos;
}

// Only ASCII, and only the entities that hwloc knows.
std::string plain(std::string_view value) {
  std::string result;
  for (; !value.empty(); value.remove_prefix(1)) {
    const char letter = value.front();
    const std::string_view entity = value.substr(0, value.find(';'));
    if (letter == '&' && !is_one_of(entity, {"&amp", "&lt", "&gt", "&quot"})) {
      result += "&amp;";
    } else if (letter == '"' || letter == '>') {
      result += letter == '"' ? "&quot;" : "&gt;";
    } else {
      result += letter >= ' ' && letter <= '~' ? letter : '?';
    }
  }
  return result;
}

class Checker {
 public:
  explicit Checker(const std::string& file) : file_(file) {}

  void check_topology(const Element& root) {
    if (root.name != "topology") {
      complain(root, text("this is no hwloc export: it holds <{}>, not <topology>; make one with "
                          "`lstopo FILE.xml`",
                          root.name));
    }
    is_version_2_ = root.attributes.contains("version");
    if (is_version_2_ && !root.attribute("version").starts_with("2.")) {
      complain(root, text("the format's version is '{}'; export version 2, with `lstopo "
                          "--export-xml-flags v2`",
                          parse::printable(root.attribute("version"))));
    }
    if (root.children.empty() || root.children.front().attribute("type") != "Machine") {
      complain(root, "<topology> does not start with an <object> of type Machine");
    }
    check_object(root.children.front(), HWLOC_OBJ_MACHINE);
    for (const Element& child : std::span(root.children).subspan(1)) {
      if (child.name == "object") complain(child, "this <object> is outside the Machine");
      if (child.name.starts_with("distances2")) check_matrix(child);
    }
    if (!seen_.contains(HWLOC_OBJ_PU)) complain(root, "the machine has no <object> of type PU");
    if (is_version_2_ && !seen_.contains(HWLOC_OBJ_NUMANODE)) {
      complain(root, "the machine has no <object> of type NUMANode");
    }
  }

 private:
  [[noreturn]] void complain(const Element& element, const std::string& cause) const {
    refuse("{}, line {}: {}", file_, element.line, cause);
  }

  void check_object(const Element& object, hwloc_obj_type_t parent) {
    const std::string name = parse::printable(object.attribute("type"));
    hwloc_obj_type_t type = HWLOC_OBJ_GROUP;
    if (name.empty()) complain(object, "this <object> has no type");
    if (hwloc_type_sscanf(name.c_str(), &type, nullptr, 0) != 0 && name != "Cache") {
      complain(object, text("hwloc has no object of type '{}'", name));
    }
    seen_.insert(type);
    if (is_version_2_) check_place(object, type, parent);
    check_bitmaps(object);
    const bool is_numbered = type == HWLOC_OBJ_PU || type == HWLOC_OBJ_NUMANODE;
    if (is_numbered && !parse::number(object.attribute("os_index"), 0, 65535)) {
      complain(object, text("this {} needs an os_index from 0 to 65535", name));
    }
    for (const Element& child : object.children) {
      if (child.name == "object") {
        check_object(child, type);
      } else if (!is_one_of(child.name, {"info", "page_type", "userdata", "distances"})) {
        complain(child, text("an <object> cannot hold a <{}>", child.name));
      }
    }
  }

  // Version 1 left more of this to the reader.
  void check_place(const Element& object, hwloc_obj_type_t type, hwloc_obj_type_t parent) const {
    const char* name = hwloc_obj_type_string(type);
    const bool has_sets = hwloc_obj_type_is_normal(type) || hwloc_obj_type_is_memory(type);
    if (has_sets && !hwloc_obj_type_is_normal(parent) && parent != HWLOC_OBJ_MEMCACHE) {
      complain(object, text("a {} cannot be in a {}", name, hwloc_obj_type_string(parent)));
    }
    for (const char* key : {"cpuset", "complete_cpuset", "nodeset", "complete_nodeset"}) {
      if (object.attributes.contains(key) == has_sets) continue;
      complain(object, text("this {} {} {}", name, has_sets ? "has no" : "cannot have a", key));
    }
    if (hwloc_obj_type_is_cache(type) && object.attribute("depth") != std::string(1, name[1])) {
      complain(object, text("this {} needs a depth of {}", name, name[1]));
    }
  }

  void check_bitmaps(const Element& object) const {
    for (const auto& [key, value] : object.attributes) {
      const bool is_set = key.ends_with("cpuset") || key.ends_with("nodeset");
      if (is_set && !is_bitmap(value) && (is_version_2_ || !value.starts_with("0xf...f"))) {
        complain(object,
                 text("{} is '{}', not a bitmap such as 0x000000ff", key, parse::printable(value)));
      }
    }
  }

  void check_matrix(const Element& matrix) const {
    if (!parse::number(matrix.attribute("kind"), 1, UINT32_MAX)) {
      complain(matrix, "this matrix has no kind");
    }
    uint64_t objects = 0;
    uint64_t values = 0;
    for (const Element& child : matrix.children) {
      std::istringstream words(child.content);
      for (std::string word; words >> word;) ++(child.name == "indexes" ? objects : values);
    }
    if (matrix.attribute("nbobjs") != std::to_string(objects) || values != objects * objects) {
      complain(matrix, text("this matrix has nbobjs '{}', but {} indexes and {} values",
                            parse::printable(matrix.attribute("nbobjs")), objects, values));
    }
  }

  const std::string& file_;
  bool is_version_2_ = false;
  std::set<hwloc_obj_type_t> seen_;
};

// hwloc wants the type first, lengths that match, and an object's facts before its children.
void spell(const Element& element, std::string& xml) {
  if (!is_one_of(element.name, {"topology", "object", "info", "distances2", "distances2hetero",
                                "indexes", "u64values"})) {
    return;
  }
  std::string content;
  std::istringstream words(element.attributes.contains("length") ? element.content : "");
  for (std::string word; words >> word;) content += plain(word) + ' ';

  xml += '<' + element.name;
  for (const bool is_type : {true, false}) {
    for (const auto& [key, value] : element.attributes) {
      if ((key == "type") != is_type) continue;
      if (key.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") != std::string::npos) continue;
      xml +=
          text(" {}=\"{}\"", key, key == "length" ? std::to_string(content.size()) : plain(value));
    }
  }
  xml += '>' + content;
  const bool objects_lead = element.name == "topology";
  for (const bool objects : {objects_lead, !objects_lead}) {
    for (const Element& child : element.children) {
      if ((child.name == "object") == objects) spell(child, xml);
    }
  }
  xml += text("</{}>", element.name);
}

}  // namespace

Export read_export(const std::string& file) {
  const Element root = parse_xml(read_file(file), file);
  Checker(file).check_topology(root);
  Export result{.first_line = root.line};
  spell(root, result.xml);
  return result;
}

}  // namespace convoke::topology
