// As much of XML as an hwloc export can hold. hwloc's own readers name no line when they fail, and
// stop at a comment: one of them with an error, and the other in silence.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace convoke::topology {

struct Element {
  // Empty if it is absent.
  std::string attribute(const std::string& key) const;

  std::string name;
  int line = 0;
  std::map<std::string, std::string> attributes;  // their entities are not expanded
  std::string content;
  std::vector<Element> children;
};

// Gives the root. An error names `file` and the line.
Element parse_xml(std::string_view xml, const std::string& file);

}  // namespace convoke::topology
