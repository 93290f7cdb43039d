// When a data interface goes down, the kernel moves its open connections to the next best route,
// which is often a default route through the management interface. This resets them instead.
#pragma once

#include <list>
#include <memory>
#include <string>

#include "network/address_book.hpp"

namespace convoke::network {

class RouteMonitor {
 public:
  // Gets the clause from AddressBook::management_crossing, just before the reset.
  using OnRerouted = std::function<void(const std::string&)>;

  RouteMonitor(EventLoop& loop, const AddressBook& book);

  // Watches a connection that carries payload, for as long as its socket lives.
  void add(MemberId member, const RailEnds& ends, std::weak_ptr<const os::Descriptor> socket,
           OnRerouted on_rerouted);

 private:
  struct Entry {
    MemberId member = 0;
    RailEnds ends;
    std::weak_ptr<const os::Descriptor> socket;
    OnRerouted on_rerouted;
  };

  Async<> follow_changes(EventLoop& loop);
  bool check(const Entry& entry) const;

  const AddressBook& book_;
  const os::Descriptor changes_;
  std::list<Entry> entries_;
  Task follower_;
};

}  // namespace convoke::network
