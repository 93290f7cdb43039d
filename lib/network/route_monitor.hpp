// When a data interface goes down, the kernel moves its open connections to the next best route,
// which is often a default route through the management interface. This resets them instead.
#pragma once

#include <list>
#include <memory>
#include <string>

#include "network/attempt.hpp"

namespace convoke::network {

class RouteMonitor {
 public:
  // Gets the clause from AddressBook::management_crossing, just before the reset.
  using OnRerouted = std::function<void(const std::string&)>;

  explicit RouteMonitor(DialContext context);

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

  void await_change();
  void check_all();
  bool check(const Entry& entry) const;

  DialContext context_;
  Watch changes_;
  Timer second_look_;
  std::list<Entry> entries_;
};

}  // namespace convoke::network
