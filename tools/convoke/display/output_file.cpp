#include "display/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <tuple>

#include "base/error.hpp"
#include "base/read_file.hpp"
#include "os/descriptor.hpp"
#include "random_token.hpp"

namespace convoke::tool {
namespace {

namespace fs = std::filesystem;

using Status = struct stat;

std::optional<Status> status_of(const std::string& path) {
  Status status = {};
  return ::stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

bool is_own_output(const Status& file) {
  Status output = {};
  return ::fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev &&
         output.st_ino == file.st_ino;
}

// Follows symbolic links, even to a file that does not exist yet.
fs::path real_path(const std::string& given) {
  constexpr int kMostLinks = 40;
  std::error_code ignored;
  fs::path path = fs::absolute(given, ignored);
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, ignored); ++links) {
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  const fs::path canonical = fs::weakly_canonical(path, ignored);
  return canonical.empty() ? path : canonical;
}

// These return false with errno set.

bool write_all(int file, std::string_view rest) {
  while (!rest.empty()) {
    const ssize_t written = ::write(file, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) rest.remove_prefix(written);
  }
  return true;
}

bool write_in_place(const std::string& path, std::string_view content) {
  const os::Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  return file && write_all(file.get(), content);
}

// Only root may give a file to another user, but any member may give it to a group.
bool copy_permissions(const Status& old, int file) {
  std::ignore = ::fchown(file, ::geteuid() == 0 ? old.st_uid : ::geteuid(), old.st_gid);
  return ::fchmod(file, old.st_mode & ACCESSPERMS) == 0;
}

bool replace(const fs::path& path, const std::optional<Status>& old, std::string_view content) {
  // A rename would ignore that the file is read-only.
  if (old && ::access(path.c_str(), W_OK) != 0) return false;
  const fs::path draft = path.parent_path() / (".convoke-" + random_token());
  const os::Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) return false;
  if ((!old || copy_permissions(*old, file.get())) && write_all(file.get(), content) &&
      ::fsync(file.get()) == 0 && ::rename(draft.c_str(), path.c_str()) == 0) {
    return true;
  }
  const int cause = errno;
  ::unlink(draft.c_str());
  errno = cause;
  return false;
}

}  // namespace

void write_file(const std::string& path, const std::string& content) {
  std::signal(SIGXFSZ, SIG_IGN);  // so that `ulimit -f` gives an error instead
  const std::optional<Status> old = status_of(path);
  const bool written = old && is_own_output(*old)      ? write_all(STDOUT_FILENO, content)
                       : old && !S_ISREG(old->st_mode) ? write_in_place(path, content)
                                                       : replace(real_path(path), old, content);
  if (!written) fail_with_errno("write " + path);
}

std::string old_content(const std::string& path) {
  const std::optional<Status> old = status_of(path);
  if (!old && errno == ENOENT) return "";
  const bool is_stream =
      old && (is_own_output(*old) || !(S_ISREG(old->st_mode) || S_ISDIR(old->st_mode)));
  return is_stream ? "" : read_file(path);
}

bool are_one_file(const std::string& path, const std::string& other) {
  return real_path(path) == real_path(other);
}

}  // namespace convoke::tool
