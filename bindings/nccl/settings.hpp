// What a program has told NCCL, by its variables and by ncclSetEncryption, as Convoke's settings.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace convoke::nccl {

struct Setting {
  const char* name;
  std::string value;
};

// For a new communicator. An NCCL_* variable counts only if its CONVOKE_* one is not set.
std::vector<Setting> translated_settings();

// Convoke's errors name its own settings, which the user may never have set. This gives a note to
// append, such as " (CONVOKE_INTERFACES comes from NCCL_SOCKET_IFNAME=eth9)", or nothing.
std::string origins_of_settings_in(std::string_view message);

}  // namespace convoke::nccl
