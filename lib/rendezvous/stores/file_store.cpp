// A file for each key. It takes no lock and relies only on what NFS promises: a rename is atomic,
// a close flushes, and an open revalidates.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/error.hpp"
#include "base/random.hpp"
#include "base/write_signals.hpp"
#include "os/descriptor.hpp"
#include "rendezvous/records.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/store.hpp"

namespace convoke {
namespace {

int open_path(const std::string& path, int flags, mode_t mode = 0) {
  return TEMP_FAILURE_RETRY(::open(path.c_str(), flags | O_CLOEXEC, mode));
}

// NFS says ESTALE of a file that another host has replaced or removed.
bool vanished() { return errno == ENOENT || errno == ESTALE; }

bool write_all(int fd, std::string_view bytes) {
  const WriteSignalsDiscarded guard;
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size()));
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

class FileStore final : public Store {
 public:
  FileStore(std::string folder, bool is_private)
      : folder_(std::move(folder)), permissions_(is_private ? 0700 : 0777) {}

  ~FileStore() override {
    if (drafting_) ::unlink(draft_.c_str());
  }

  // It learns the owner from a file that it creates, since a file server may map this user to
  // another id.
  Async<> open() override {
    const os::Descriptor draft(create_draft());
    struct stat status = {};
    if (::fstat(draft.get(), &status) != 0) fail_to("write to");
    if (permissions_ != 0777) owner_ = status.st_uid;
    co_return;
  }

  Async<> set(std::string key, std::string value) override {
    ++requests_;
    const int fd = create_draft();
    const bool written = write_all(fd, value);
    if (::close(fd) != 0 || !written) fail_to("write to");
    // A repeated NFS request reports ENOENT for a rename that has worked. The public announcement
    // may be another user's, and the meeting can do without it.
    const bool renamed = ::rename(draft_.c_str(), path_of(key).c_str()) == 0 || errno == ENOENT;
    if (!renamed && (errno != EPERM || key != rendezvous::Keys::public_announcement())) {
      fail_with_errno("replace " + path_of(key));
    }
    drafting_ = !renamed;
    co_return;
  }

  Async<std::optional<std::string>> get(std::string key, Time /*until*/) override {
    co_return read(key);
  }

  Async<> remove(std::string key) override {
    ++requests_;
    if (::unlink(path_of(key).c_str()) != 0 && !vanished()) fail_to("remove a file from");
    co_return;
  }

  std::string close() override {
    if (std::exchange(drafting_, false)) ::unlink(draft_.c_str());
    return remark_;
  }

  std::string remark() const override { return remark_; }

 private:
  std::optional<std::string> read(const std::string& key) {
    ++requests_;
    // NFS remembers for up to a minute that a name was absent, unless the folder is opened anew.
    if (const int folder = open_path(folder_, O_RDONLY | O_DIRECTORY); folder >= 0) ::close(folder);

    const os::Descriptor file(open_path(path_of(key), O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    const bool is_foreign = !file && (errno == EACCES || errno == ELOOP) && owner_;
    if (is_foreign) return ignore_foreign_file(key);
    if (!file) return absent_or_fail();
    struct stat status = {};
    if (::fstat(file.get(), &status) != 0) return absent_or_fail();
    if (owner_ && status.st_uid != owner_) return ignore_foreign_file(key);
    if (static_cast<size_t>(status.st_size) > kLargestValue) {
      fail(CONVOKE_ERROR_SYSTEM, "{} is larger than a store's limit of {} bytes: remove it",
           path_of(key), kLargestValue);
    }

    std::string value(status.st_size, '\0');
    for (size_t filled = 0; filled < value.size();) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(::read(file.get(), &value[filled], value.size() - filled));
      if (count < 0) return absent_or_fail();
      if (count == 0) return std::nullopt;
      filled += count;
    }
    return value;
  }

  std::nullopt_t ignore_foreign_file(const std::string& key) {
    remark_ = text("{} is another user's, and a file store is private to its user", path_of(key));
    return std::nullopt;
  }

  int create_draft() {
    drafting_ = true;
    constexpr int kFlags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW;
    int fd = open_path(draft_, kFlags, permissions_ & 0666);
    if (fd < 0 && vanished()) {
      create_folder();
      fd = open_path(draft_, kFlags, permissions_ & 0666);
    }
    if (fd < 0) fail_to("write to");
    return fd;
  }

  void create_folder() const {
    for (size_t end = 0; end != std::string::npos;) {
      end = folder_.find('/', end + 1);
      if (::mkdir(folder_.substr(0, end).c_str(), permissions_) != 0 && errno != EEXIST) {
        fail_to("create");
      }
    }
  }

  std::string path_of(const std::string& key) const { return folder_ + "/" + key; }

  std::nullopt_t absent_or_fail() const {
    if (!vanished()) fail_to("read from");
    return std::nullopt;
  }

  [[noreturn]] void fail_to(std::string_view verb) const {
    fail_with_errno(text("{} the store's folder {}", verb, folder_));
  }

  const std::string folder_;
  const std::string draft_ = path_of("convoke.draft." + to_hex(random_bytes(16)));
  const mode_t permissions_;
  std::optional<uid_t> owner_;  // it ignores files with any other owner
  bool drafting_ = false;
  std::string remark_;
};

}  // namespace

std::unique_ptr<Store> make_file_store(const JoinOptions& options, network::EventLoop& /*loop*/,
                                       const MeetingClock& /*clock*/) {
  return std::make_unique<FileStore>(options.store->path, options.authenticates);
}

}  // namespace convoke
