// Gathers one sample from every member of the job, and gives this member's own. It only carries
// them.
#pragma once

#include <chrono>

#include "membership/group_protocol.hpp"
#include "membership/recorder.hpp"

namespace convoke::membership {

class Surveys {
 public:
  Surveys(Context& context, const Graph& graph, Router& router, const Liveness& liveness,
          const std::map<GroupId, GroupProtocol>& groups)
      : context_(context), graph_(graph), router_(router), liveness_(liveness), groups_(groups) {}

  // Until this is called, the member does not answer.
  void answer_with(std::function<std::string(Duration window)> sample) {
    sample_ = std::move(sample);
  }

  // It ends when all have answered or are gone, or else after `patience`. One for the same window
  // that is under way serves both.
  void start(std::chrono::seconds window, Duration patience, SurveyCallback done);

  void on_query(const Announcement& announcement, const SurveyQuery& query);
  void on_reply(MemberId sender, const SurveyReply& reply);

  // ---- What the protocol knows, for a sample and a report. ----

  Presence presence(MemberId member) const { return liveness_.peer(member).state.presence; }
  std::vector<Recorder::Group> groups() const;
  std::vector<LinkStatus> quiet_links() const;

  // A clause about a group's failure or a member's death, unless a group has been opened since, as
  // a shrink does.
  std::string failure() const;

 private:
  struct Survey {
    Time deadline = kNever;
    std::set<MemberId> awaited;
    std::map<MemberId, std::string> samples;
    std::vector<SurveyCallback> callbacks;
  };

  void finish_those_due();

  Context& context_;
  const Graph& graph_;
  Router& router_;
  const Liveness& liveness_;
  const std::map<GroupId, GroupProtocol>& groups_;
  std::function<std::string(Duration)> sample_;
  std::map<uint32_t, Survey> surveys_;  // by window
  Timer timer_{context_.timers, [this] { finish_those_due(); }};
};

}  // namespace convoke::membership
