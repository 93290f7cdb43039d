// Where an operation stands among its device's streams, when the library works on that device.
//
// The operation starts after the earlier work of the caller's stream. The first stream that must
// wait for it, the follower, is held by the library. Any other then waits for an event of that one.
#pragma once

#include <ATen/ATen.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/Event.h>

#include <optional>

#include "convoke.h"

namespace convoke::pytorch {

// Makes a device current for the library, since the handle of a default stream names none.
class OnDevice {
 public:
  explicit OnDevice(const c10::Stream& stream);

 private:
  const c10::DeviceGuard guard_;
};

class StreamOrder {
 public:
  // With `holds`, the library's calls themselves hold the caller's stream.
  StreamOrder(const c10::Stream& caller, bool holds, convoke_options& options);
  StreamOrder(const StreamOrder&) = delete;
  ~StreamOrder();

  const c10::Stream& caller() const { return caller_; }
  const std::optional<c10::Stream>& follower() const { return follower_; }

  convoke_status hold(const c10::Stream& stream, convoke_request* request) const;

  // The stream's work so far ends only once the outputs are filled. The tensors that the operation
  // uses may then be freed at once.
  void set_follower(const c10::Stream& stream, at::TensorList used);

  // While there is no follower, the first does nothing and the second returns true.
  void make_wait(const c10::Stream& stream) const;
  bool has_follower_arrived() const { return !end_ || end_->query(); }

 private:
  const c10::Stream caller_;
  std::optional<c10::Stream> follower_;
  std::optional<c10::Event> start_;  // in the caller's stream
  std::optional<c10::Event> end_;    // in the follower
};

}  // namespace convoke::pytorch
