// A file for each key. It takes no lock and relies only on what NFS promises: a rename is atomic,
// a close flushes, and an open revalidates.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/error.hpp"
#include "base/write_signals.hpp"
#include "os/descriptor.hpp"
#include "rendezvous/auth.hpp"
#include "rendezvous/stores/address.hpp"
#include "rendezvous/stores/store.hpp"

namespace convoke {
namespace {

template <class SystemCall>
auto despite_signals(SystemCall call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

int open_path(const std::string& path, int flags) {
  return despite_signals([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); });
}

// NFS says ESTALE of a file that another host has replaced or removed.
bool vanished() { return errno == ENOENT || errno == ESTALE; }

bool write_all(int fd, std::string_view bytes) {
  const WriteSignalsDiscarded guard;
  while (!bytes.empty()) {
    const ssize_t count = despite_signals([&] { return ::write(fd, bytes.data(), bytes.size()); });
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

class FileStore final : public PolledStore {
 public:
  FileStore(std::string folder, const Waiter& waiter)
      : PolledStore(waiter), folder_(std::move(folder)) {}

  ~FileStore() override {
    if (drafting_) ::unlink(draft_.c_str());
  }

  void set(const std::string& key, const std::string& value) override {
    ++requests_;
    drafting_ = true;
    const int fd = create_draft();
    const bool written = write_all(fd, value);
    if (::close(fd) != 0 || !written) fail_to("write to");
    // A repeated NFS request reports ENOENT for a rename that has worked.
    if (::rename(draft_.c_str(), path_of(key).c_str()) != 0 && errno != ENOENT) fail_to("write to");
    drafting_ = false;
  }

  void remove(const std::string& key) override {
    ++requests_;
    if (::unlink(path_of(key).c_str()) != 0 && !vanished()) fail_to("remove a file from");
  }

 private:
  std::optional<std::string> try_get(const std::string& key, Time /*until*/) override {
    ++requests_;
    // NFS remembers for up to a minute that a name was absent, unless the folder is opened anew.
    if (const int folder = open_path(folder_, O_RDONLY | O_DIRECTORY); folder >= 0) ::close(folder);

    const int fd = open_path(path_of(key), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0) return absent_or_fail();
    const os::Descriptor file(fd);
    struct stat status = {};
    if (::fstat(fd, &status) != 0) return absent_or_fail();
    if (static_cast<size_t>(status.st_size) > kLargestValue) {
      fail(CONVOKE_ERROR_SYSTEM, "{} is larger than a store's limit of {} bytes: remove it",
           path_of(key), kLargestValue);
    }

    std::string value(status.st_size, '\0');
    for (size_t filled = 0; filled < value.size();) {
      const ssize_t count =
          despite_signals([&] { return ::read(fd, &value[filled], value.size() - filled); });
      if (count < 0) return absent_or_fail();
      if (count == 0) return std::nullopt;
      filled += count;
    }
    return value;
  }

  int create_draft() const {
    constexpr int kFlags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW;
    int fd = open_path(draft_, kFlags);
    if (fd < 0 && vanished()) {
      create_folder();
      fd = open_path(draft_, kFlags);
    }
    if (fd < 0) fail_to("write to");
    return fd;
  }

  void create_folder() const {
    for (size_t end = 0; end != std::string::npos;) {
      end = folder_.find('/', end + 1);
      if (::mkdir(folder_.substr(0, end).c_str(), 0777) != 0 && errno != EEXIST) fail_to("create");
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
  const std::string draft_ = path_of("convoke.draft." + to_hex(random_bytes(kNonceBytes)));
  bool drafting_ = false;
};

}  // namespace

std::unique_ptr<Store> open_file_store(const StoreAddress& address, const Waiter& waiter) {
  return std::make_unique<FileStore>(address.path, waiter);
}

}  // namespace convoke
