#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <span>

#include "transports/transport.hpp"

namespace convoke::tcp {

// The parts of one write, less the bytes that earlier writes took.
template <size_t kMostParts>
class Gather {
 public:
  explicit Gather(size_t written) : skip_(written) {}

  void add(const void* data, size_t size) {
    if (skip_ < size) {
      parts_[count_++] = {static_cast<char*>(const_cast<void*>(data)) + skip_, size - skip_};
    }
    skip_ -= std::min(skip_, size);
  }

  std::span<iovec> parts() { return {parts_.data(), count_}; }

 private:
  size_t skip_;
  size_t count_ = 0;
  std::array<iovec, kMostParts> parts_;
};

// One socket's bytes. Each method returns how many it moved, and none blocks.
class Stream {
 public:
  explicit Stream(std::shared_ptr<const os::Descriptor> socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_->get(); }
  std::weak_ptr<const os::Descriptor> socket() const { return socket_; }
  bool closed() const { return closed_; }

  size_t write(std::span<iovec> parts);
  size_t read(std::span<std::byte> wanted);
  size_t discard(size_t most);

  // Reads all of a small record, or none of it.
  template <class Record>
  bool read_whole(Record& record) {
    if (buffered() < sizeof record) receive({});
    if (buffered() < sizeof record) return false;
    take_buffered({reinterpret_cast<std::byte*>(&record), sizeof record});
    return true;
  }

  // As in Channel.
  bool wind_down();

 private:
  size_t buffered() const { return ahead_end_ - ahead_begin_; }
  size_t take_buffered(std::span<std::byte> wanted);
  size_t receive(std::span<std::byte> wanted);
  size_t bytes_moved(ssize_t result);

  std::shared_ptr<const os::Descriptor> socket_;
  bool closed_ = false;

  // A small message comes with its header, in one system call.
  size_t ahead_begin_ = 0;
  size_t ahead_end_ = 0;
  std::array<std::byte, 8192 + sizeof(Header)> ahead_;
};

}  // namespace convoke::tcp
