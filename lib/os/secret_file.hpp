// Files that hold a secret. Spaces around it, a byte order mark and the style of line ends are no
// part of it. Both functions throw an Error whose message is a clause that names the file.
#pragma once

#include <string>

namespace convoke::os {

// A file that the user chose. It may be another user's, or be shared with a group.
std::string read_named_secret_file(const std::string& path);

// The file at the default path, which only this user and root may have access to. A missing one is
// made if `may_create`. Processes that race to make it all get the same secret, also over NFS.
std::string read_own_secret_file(const std::string& path, bool may_create);

}  // namespace convoke::os
