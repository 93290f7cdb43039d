// The receiving end of one channel. It is the only user of a ZeroCopyReader, so its callers need
// not know whether a payload was read in shared memory, placed for them, or held in a buffer.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/aligned_buffer.hpp"
#include "base/fifo.hpp"
#include "memory/regions.hpp"
#include "transports/transport.hpp"
#include "transports/zero_copy.hpp"

namespace convoke {

// Buffers for payloads that have no place of their own. All of a lane's receivers share them.
class ReceiveBuffers {
 public:
  struct Buffer {
    AlignedBuffer memory;
    std::byte* data = nullptr;
    size_t capacity = 0;
    size_t bytes_in_use = 0;
    std::optional<Registration> registration;
  };

  // `for_nics`: large ones are registered, so that RDMA writes to them without a copy.
  explicit ReceiveBuffers(bool for_nics) : for_nics_(for_nics) {}

  std::unique_ptr<Buffer> take(size_t bytes);
  void give_back(std::unique_ptr<Buffer> buffer);
  bool are_for_nics() const { return for_nics_; }
  size_t bytes_in_use() const { return bytes_in_use_; }
  void clear() { unused_.clear(); }

 private:
  bool for_nics_;
  size_t bytes_in_use_ = 0;
  size_t bytes_registered_ = 0;
  std::vector<std::unique_ptr<Buffer>> unused_;  // the last is the most likely to be in a cache
};

class Receiver {
 public:
  void attach(Channel* channel, ReceiveBuffers& buffers);

  // Whether payloads are read where they lie, so that posting ahead would gain nothing.
  bool reads_in_place() const { return zero_copy_reader_ != nullptr; }

  // Posts a receive behind the others. Without a destination, it gets a buffer.
  void post(Header header, std::byte* destination);

  // Lets the channel work on the posted receives. True if any has completed.
  bool poll();
  bool awaits_posted() const { return !incomplete_.empty(); }

  // The next message's payload, or null until it has come or while there is no channel. It stays
  // valid until `release`. If the
  // message has no receive yet, this posts one; so later calls must have the same arguments.
  const std::byte* take(const Header& header, std::byte* destination = nullptr) {
    if (zero_copy_reader_ == nullptr || !posted_.empty()) return take_posted(header, destination);
    if (destination != nullptr) {
      const Receive receive{header, destination};
      return channel_->receive({&receive, 1}) == 1 ? destination : nullptr;
    }
    const Header* came = channel_->peek();
    if (came == nullptr) return nullptr;
    check_header(*came, header);
    is_viewing_ = true;
    return zero_copy_reader_->view();
  }

  // The payload that was taken, if it is the sender's own memory and may be overwritten.
  std::byte* begin_overwrite() {
    return is_viewing_ ? zero_copy_reader_->begin_overwrite() : nullptr;
  }

  void release() {
    if (std::exchange(is_viewing_, false)) return zero_copy_reader_->release();
    if (!posted_.empty()) release_posted();
  }

  // Forgets the posted receives. The channel must have been quiesced.
  void clear();

 private:
  struct Posted {
    std::byte* data = nullptr;
    std::unique_ptr<ReceiveBuffers::Buffer> buffer;
  };

  const std::byte* take_posted(const Header& header, std::byte* destination);
  void release_posted();

  Channel* channel_ = nullptr;
  ZeroCopyReader* zero_copy_reader_ = nullptr;
  bool is_viewing_ = false;
  ReceiveBuffers* buffers_ = nullptr;
  Fifo<Posted> posted_;       // those that have not been released
  Fifo<Receive> incomplete_;  // the last of them
};

}  // namespace convoke
