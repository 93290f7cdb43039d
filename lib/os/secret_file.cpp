#include "os/secret_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "base/random.hpp"
#include "base/read_file.hpp"
#include "base/write_signals.hpp"
#include "os/descriptor.hpp"

namespace convoke::os {
namespace {

namespace fs = std::filesystem;

constexpr off_t kMostKibibytes = 64;
constexpr mode_t kGroupAccess = S_IRGRP | S_IWGRP;
constexpr mode_t kOthersAccess = S_IROTH | S_IWOTH;

bool is_missing(const fs::path& path) {
  return ::access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

struct stat status_of(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0) return status;
  if (errno == ENOENT) refuse("{} does not exist", path);
  refuse("{} cannot be read ({})", path, std::generic_category().message(errno));
}

// A folder on the way that only its owner may enter hides the file, whatever the file's own mode.
bool is_in_private_folder(const std::string& path) {
  std::error_code ignored;
  for (fs::path step = fs::canonical(path, ignored); step.has_relative_path();) {
    step = step.parent_path();
    if ((status_of(step).st_mode & (S_IXGRP | S_IXOTH)) == 0) return true;
  }
  return false;
}

// HOME may be /tmp, where anyone can plant a file, or be another user's home under sudo.
void check_owner(const std::string& path) {
  const uid_t owner = status_of(path).st_uid;
  if (owner != ::geteuid() && owner != 0) refuse("{} belongs to another user ({})", path, owner);
}

// By its byte order mark or, since most secrets are ASCII, by a zero in each pair of bytes.
bool is_utf16(std::string_view bytes) {
  const auto is_zero = [&](size_t index) { return index < bytes.size() && bytes[index] == '\0'; };
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ||
         (is_zero(0) && is_zero(2)) || (is_zero(1) && is_zero(3));
}

std::string secret_in(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  std::string secret(parse::trim(bytes));
  std::erase(secret, '\r');
  return secret;
}

std::string read_secret(const std::string& path, mode_t forbidden_access) {
  const struct stat status = status_of(path);
  if (!S_ISREG(status.st_mode)) {
    refuse("{} is {}", path, S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  if (status.st_size > kMostKibibytes << 10) {
    refuse("{} is longer than {} KiB, the limit for a secret", path, kMostKibibytes);
  }
  if ((status.st_mode & forbidden_access) != 0 && !is_in_private_folder(path)) {
    refuse("{} is open to other users (close it with chmod 600)", path);
  }
  const std::string bytes = read_file(path);
  if (is_utf16(bytes)) refuse("{} is in UTF-16 (save it as UTF-8)", path);
  std::string secret = secret_in(bytes);
  if (secret.empty()) refuse("{} is empty", path);
  return secret;
}

// Another rank may make any of them first.
void make_private_folders(const fs::path& folder) {
  if (!is_missing(folder)) return;
  make_private_folders(folder.parent_path());
  if (::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
    refuse("{} cannot be made ({})", folder.string(), std::generic_category().message(errno));
  }
}

// The file gets its name only once it is whole. link() never replaces a file, even over NFS, so
// the first rank to call it decides the secret.
void create(const std::string& path) {
  make_private_folders(fs::path(path).parent_path());
  const std::string line = to_hex(random_bytes(32)) + '\n';
  const std::string draft = text("{}.{}", path, to_hex(random_bytes(8)));
  const WriteSignalsDiscarded survive_a_size_limit;
  const os::Descriptor file(
      ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  const bool made = file && ::write(file.get(), line.data(), line.size()) == std::ssize(line) &&
                    ::fsync(file.get()) == 0 && ::link(draft.c_str(), path.c_str()) == 0;
  const int problem = errno;
  ::unlink(draft.c_str());
  if (!made && problem != EEXIST) {
    refuse("{} cannot be made ({})", path, std::generic_category().message(problem));
  }
}

}  // namespace

// Kubernetes and Docker mount secrets as root's files that all may read. Who may read a file that
// someone else provides is their decision.
std::string read_named_secret_file(const std::string& path) {
  const uid_t owner = status_of(path).st_uid;
  const bool is_provided = owner == 0 || owner != ::geteuid();
  return read_secret(path, is_provided ? S_IWOTH : kOthersAccess);
}

std::string read_own_secret_file(const std::string& path, bool may_create) {
  fs::path nearest_folder = fs::path(path).parent_path();
  while (is_missing(nearest_folder)) nearest_folder = nearest_folder.parent_path();
  check_owner(nearest_folder);
  if (is_missing(path)) {
    if (!may_create) refuse("no job has made {} yet", path);
    create(path);
  }
  check_owner(path);
  return read_secret(path, kGroupAccess | kOthersAccess);
}

}  // namespace convoke::os
