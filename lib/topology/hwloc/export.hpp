#pragma once

#include <string>

namespace convoke::topology {

struct Export {
  std::string xml;
  int first_line = 0;  // of <topology>, in the file
};

// Checks an hwloc export for what hwloc would refuse with no reason given, or crash on, and spells
// it again as hwloc itself would have. An error names the file, the line and the cause.
Export read_export(const std::string& file);

}  // namespace convoke::topology
