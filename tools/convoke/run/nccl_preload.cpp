#include "run/nccl_preload.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "settings/environment.hpp"

namespace convoke::tool {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLibrary = "libnccl.so.2";

// pip puts this command in PREFIX/bin, and the package in a folder that depends on the Python. If
// several Pythons share the prefix, the command belongs to the package that was installed last.
fs::path find_in_python_packages(const fs::path& prefix) {
  fs::path newest;
  std::error_code ignored;
  for (const char* libraries : {"lib", "lib64"}) {
    for (const fs::directory_entry& python : fs::directory_iterator(prefix / libraries, ignored)) {
      if (!python.path().filename().string().starts_with("python")) continue;
      for (const char* packages : {"site-packages", "dist-packages"}) {
        const fs::path file = python.path() / packages / "convoke/lib/nccl" / kLibrary;
        if (!fs::exists(file, ignored)) continue;
        if (newest.empty() || fs::last_write_time(file) > fs::last_write_time(newest))
          newest = file;
      }
    }
  }
  return newest;
}

fs::path find_drop_in() {
  const fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path prefix = programs.parent_path();
  const fs::path installed =
      (programs / CONVOKE_BIN_TO_LIB / "convoke/nccl" / kLibrary).lexically_normal();
  const fs::path built = prefix / "bindings/nccl" / kLibrary;
  const fs::path in_pip_target = prefix / "convoke/lib/nccl" / kLibrary;
  std::error_code ignored;
  for (const fs::path& file : {installed, built, in_pip_target, find_in_python_packages(prefix)}) {
    if (fs::exists(file, ignored)) return file;
  }
  fail(CONVOKE_ERROR_UNSUPPORTED,
       "--replace-nccl needs the NCCL drop-in, which is not at {} or in a Python package under {}: "
       "install a Convoke that was built with CONVOKE_WITH_NCCL=ON",
       installed.string(), prefix.string());
}

bool is_nccl(std::string_view library) {
  return fs::path(library).filename().string().starts_with("libnccl.so");
}

}  // namespace

std::string preload_with_nccl_drop_in() {
  const std::string drop_in = find_drop_in();
  if (drop_in.find_first_of(" :") != std::string::npos) {
    fail(
        CONVOKE_ERROR_UNSUPPORTED,
        "LD_PRELOAD cannot name '{}', whose path has a space or a colon: install Convoke elsewhere",
        drop_in);
  }
  std::string given(Environment::of_this_process().get("LD_PRELOAD"));
  std::ranges::replace(given, ' ', ':');
  std::vector<std::string_view> libraries = parse::split(given, ':');
  std::erase(libraries, "");
  // Sanitizers and profilers must stay in front of the drop-in, and another NCCL behind it.
  libraries.insert(std::ranges::find_if(libraries, is_nccl), drop_in);
  std::string preload;
  for (const std::string_view library : libraries) {
    preload += text("{}{}", preload.empty() ? "" : ":", library);
  }
  return preload;
}

}  // namespace convoke::tool
