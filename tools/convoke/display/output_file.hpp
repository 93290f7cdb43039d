// Files that the user asks the tool to write.
#pragma once

#include <string>

namespace convoke::tool {

// Replaces the file atomically. It keeps its permissions, and a symbolic link to it stays. A pipe,
// a device or this process's own output is written to as it is.
void write_file(const std::string& path, const std::string& content);

// What write_file would replace. Empty if there is nothing.
std::string old_content(const std::string& path);

// Whether two paths lead to the same file, which need not exist.
bool are_one_file(const std::string& path, const std::string& other);

}  // namespace convoke::tool
