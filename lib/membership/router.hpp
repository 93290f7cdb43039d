// Carries messages over the control graph, in three ways:
// - An announcement is flooded to everyone. A member forwards it only if its version is the highest
//   yet for its topic, so many members can announce one thing for little more than the cost of one.
// - A reply retraces an announcement's route, and so avoids members that are stopped or cut off.
// - A routed message goes to chosen members. It may be lost.
//
// Announcements are in causal order: a member forwards one before it acts on it, links keep their
// order, and a new link starts with all the announcements so far. So a cause, such as an abort, is
// always heard of before its effect, such as an exit.
#pragma once

#include <list>
#include <map>
#include <string>

#include "membership/graph.hpp"
#include "membership/messages.hpp"

namespace convoke::membership {

class Router {
 public:
  // It also gets what this member sends to itself, and its own announcements.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_heartbeat(const Heartbeat& heartbeat) = 0;
    virtual void on_announcement(const Announcement& announcement) = 0;
    virtual void on_message(MemberId sender, GroupId group, const Message& message) = 0;
  };

  Router(Context& context, Graph& graph, Listener& listener)
      : context_(context), graph_(graph), listener_(listener) {}

  void receive(MemberId neighbour, const Record& record);
  void on_connected(MemberId neighbour);

  // Has no effect unless `version` is higher than the topic's latest.
  void announce(uint64_t subject, Version version, Content content);
  // Replies to the topic's latest version. The reply is dropped on the way if a new round has
  // begun.
  void reply(Topic topic, Message message);
  void send(std::vector<MemberId> recipients, GroupId group, Message message, uint32_t detour = 0);
  void send_heartbeat(const Heartbeat& heartbeat);

  // Records wait a little, to share a frame. This sends them now.
  void flush() { flush_due_by(kNever); }

  // How long a goodbye, which waits at every hop, may take to reach everyone.
  Duration longest_flood() const;

  const Announcement* latest(Topic topic) const;
  uint32_t next_round(Topic topic) const;

 private:
  struct Entry {
    Announcement announcement;
    MemberId came_from;
  };
  using History = std::list<Entry>;

  void flood(const Announcement& announcement, MemberId came_from);
  bool store(const Announcement& announcement, MemberId came_from);
  Duration delay_for(const Announcement& announcement);
  void forward(Reply reply);
  void forward(RoutedMessage routed, MemberId came_from);
  void deliver(MemberId sender, GroupId group, const Message& message);
  void enqueue(MemberId neighbour, const std::string& record, Duration delay);
  void flush_due_by(Time time);

  struct SendQueue {
    std::string frame;
    Time due = kNever;
  };

  Context& context_;
  Graph& graph_;
  Listener& listener_;
  History history_;  // oldest first
  std::map<Topic, History::iterator> topics_;
  std::map<MemberId, SendQueue> queues_;
  Timer flush_timer_{context_.timers, [this] { flush_due_by(context_.now()); }};
  Time last_death_;
  int recent_deaths_ = 0;
};

}  // namespace convoke::membership
