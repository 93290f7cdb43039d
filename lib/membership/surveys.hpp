// Gathers one status sample from every member of the job, and replies with this member's own. The
// samples are opaque bytes here.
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

  // The survey ends when all have replied or are gone, or else after `max_wait`. If one for the
  // same window is under way, the caller joins it.
  void start(std::chrono::seconds window, Duration max_wait, SurveyCallback done);

  void on_query(const Announcement& announcement, const SurveyQuery& query);
  void on_reply(MemberId sender, const SurveyReply& reply);

  // ---- What the protocol knows, for a sample and a report. ----

  Presence presence(MemberId member) const { return liveness_.peer(member).state.presence; }
  std::vector<Recorder::Group> groups() const;
  std::vector<LinkStatus> quiet_links() const;

  // Describes a group's failure or a member's death. Empty if there is none, or if a group has been
  // opened since, as after a shrink.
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
