// A control link: frames in both directions over an established socket.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "network/dial.hpp"
#include "network/frames.hpp"

namespace convoke::network {

// A peer that lets more than this pile up loses the link.
inline constexpr size_t kLongestSendQueue = 8 * kLargestControlFrame;

class Link {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;

    // An exception closes the link.
    virtual void on_frame(MemberId member, std::string_view frame) = 0;

    // Must destroy the link.
    virtual void on_link_closed(MemberId member) = 0;
  };

  Link(Established connection, Observer& observer);

  // Never calls back.
  void send(std::string_view frame);

  bool host_responds() const;

  // Blocks until closing the links would lose nothing that was sent, or until the deadline.
  static void flush(std::vector<Link*> links, Time deadline);

 private:
  void await_frames();
  bool read_frames();
  void write_queue();
  void keep_writing();
  bool continue_flush();

  MemberId member_;
  bool local_;
  Watch watch_;
  Observer& observer_;
  FrameReader reader_;
  std::string queue_;
  bool awaits_room_ = false;
  bool writable_ = true;
};

}  // namespace convoke::network
