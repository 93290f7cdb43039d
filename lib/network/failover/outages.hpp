// The paths between this host and others that have stopped working. It warns of each loss and
// recovery, and probes a lost path once on behalf of all the connections that have left it.
#pragma once

#include <map>

#include "network/address_book.hpp"

namespace convoke::network {

class Outages {
 public:
  class Observer {
   public:
    virtual void on_path_lost(const RailEnds& path) = 0;
    virtual void on_path_back(const RailEnds& path) = 0;

    // Whether this rank still has a connection of any kind with the member.
    virtual bool is_connected_to(MemberId member) const = 0;

   protected:
    ~Observer() = default;
  };

  Outages(EventLoop& loop, MemberId self, const AddressBook& book, Observer& observer)
      : loop_(loop), self_(self), book_(book), observer_(observer) {}

  bool is_lost(const RailRoute& route) const;

  // Visits each lost path, with its route to one of the members that it leads to.
  void for_each_lost(auto visit) const {
    for (const auto& [ends, path] : paths_) {
      if (!path.routes.empty()) visit(path.routes.begin()->first, path.routes.begin()->second);
    }
  }

  // The route leads to the member. `sign` is a clause that says how the loss was noticed.
  void note_lost(MemberId member, const RailRoute& route, std::string_view sign);
  void note_working(MemberId member, const RailRoute& route);

  // A connection was reset, and its path works.
  void note_reset(MemberId member, const RailRoute& route);

 private:
  struct Path {
    std::map<MemberId, RailRoute> routes;  // to probe with; empty while the path works
    Time changed;
    Duration hold_down{};  // how long it stays unused even if probes succeed
    Task prober;
  };

  enum class Change : uint8_t { loss, recovery, reset };

  Async<> probe(Path& path);
  Async<bool> answers(const RailRoute& route);
  std::string name(MemberId member, const RailRoute& route) const;
  convoke_log_level level_of(Change change, const std::string& interface);

  EventLoop& loop_;
  const MemberId self_;
  const AddressBook& book_;
  Observer& observer_;
  std::map<RailEnds, Path> paths_;
  std::map<std::string, std::pair<Change, Time>> last_warnings_;  // by interface
};

}  // namespace convoke::network
