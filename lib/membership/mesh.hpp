// Carries messages over the control graph, in three ways:
//
// - A bulletin reaches everyone. Each member keeps the highest version of each topic, and passes on
//   only what beats it, so many members may raise one topic at little more than the cost of one.
// - A reply retraces a bulletin's way, which avoids whoever is stopped or cut off.
// - A letter goes to chosen members. It may be lost.
//
// A member passes a bulletin on before it acts on it, links keep their order, and a new link starts
// with the bulletins so far. So news of a cause, such as an abort, always comes before news of its
// effect, such as an exit.
#pragma once

#include <list>
#include <map>
#include <string>

#include "membership/graph.hpp"
#include "membership/messages.hpp"

namespace convoke::membership {

class Mesh {
 public:
  // It also gets what this member sends to itself, and its own bulletins.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_heartbeat(const Heartbeat& heartbeat) = 0;
    virtual void on_bulletin(const Bulletin& bulletin) = 0;
    virtual void on_note(MemberId sender, GroupId group, const Note& note) = 0;
  };

  Mesh(Context& context, Graph& graph, Listener& listener);

  void receive(MemberId neighbour, const Record& record);
  void on_connected(MemberId neighbour);

  // Has no effect unless it beats the topic's latest version.
  void post(uint64_t subject, Version version, News news);
  void reply(Topic topic, Note note);
  void send(std::vector<MemberId> recipients, GroupId group, Note note, uint32_t detour = 0);
  void send_heartbeat(const Heartbeat& heartbeat);

  // Records wait a little, to share a frame. This sends them now.
  void flush();

  // How long a bulletin that waits at every hop, as a goodbye does, may take to reach everyone.
  Duration longest_flood() const;

  const Bulletin* latest(Topic topic) const;
  uint32_t next_round(Topic topic) const;

 private:
  struct Posting {
    Bulletin bulletin;
    MemberId came_from;
  };
  using Board = std::list<Posting>;

  void spread(const Bulletin& bulletin, MemberId came_from);
  bool pin(const Bulletin& bulletin, MemberId came_from);
  Duration delay_for(const Bulletin& bulletin);
  void forward(Reply reply);
  void forward(Letter letter, MemberId came_from);
  void deliver(MemberId sender, GroupId group, const Note& note);
  void enqueue(MemberId neighbour, const std::string& record, Duration delay);
  void flush_due_by(Time time);

  struct Outbox {
    std::string frame;
    Time due = kNever;
  };

  Context& context_;
  Graph& graph_;
  Listener& listener_;
  Board board_;  // oldest first
  std::map<Topic, Board::iterator> topics_;
  std::map<MemberId, Outbox> outboxes_;
  Alarm flush_alarm_;
  Time last_death_;
  int recent_deaths_ = 0;
};

}  // namespace convoke::membership
