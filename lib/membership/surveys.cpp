#include "membership/surveys.hpp"

#include "base/text.hpp"

namespace convoke::membership {

void Surveys::start(std::chrono::seconds window, Duration max_wait, SurveyCallback done) {
  const auto seconds = static_cast<uint32_t>(window.count());
  const auto [entry, is_new] = surveys_.try_emplace(seconds);
  Survey& survey = entry->second;
  survey.callbacks.push_back(std::move(done));
  survey.deadline = std::min(survey.deadline, context_.now() + max_wait);
  timer_.fire_by(survey.deadline);
  if (!is_new) return;

  for (MemberId member = 0; member < context_.size(); ++member) {
    if (presence(member) < Presence::refused) survey.awaited.insert(survey.awaited.end(), member);
  }
  const uint32_t round = router_.next_round(Topic::of<SurveyQuery>(context_.self, seconds));
  router_.announce(context_.self, {round}, SurveyQuery{seconds});
}

void Surveys::on_query(const Announcement& announcement, const SurveyQuery& query) {
  if (!sample_) return;
  router_.reply(announcement.topic(),
                SurveyReply{query.seconds, sample_(std::chrono::seconds(query.seconds))});
}

void Surveys::on_reply(MemberId sender, const SurveyReply& reply) {
  const auto entry = surveys_.find(reply.seconds);
  if (entry == surveys_.end()) return;
  Survey& survey = entry->second;
  survey.samples[sender] = reply.sample;
  survey.awaited.erase(sender);
  if (survey.awaited.empty()) finish_those_due();
}

void Surveys::finish_those_due() {
  for (auto entry = surveys_.begin(); entry != surveys_.end();) {
    if (!entry->second.awaited.empty() && entry->second.deadline > context_.now()) {
      timer_.fire_by((entry++)->second.deadline);
      continue;
    }
    context_.defer([survey = std::move(entry->second)] {
      for (const SurveyCallback& done : survey.callbacks) done(survey.samples);
    });
    entry = surveys_.erase(entry);
  }
}

std::vector<Recorder::Group> Surveys::groups() const {
  std::vector<Recorder::Group> all;
  all.reserve(groups_.size());
  for (const auto& [id, group] : groups_)
    all.push_back({id, group.observer, group.failure().has_value()});
  return all;
}

std::vector<LinkStatus> Surveys::quiet_links() const {
  const Duration limit = 2 * std::max<Duration>(liveness_.heartbeat_interval(), 1s);
  std::vector<LinkStatus> links;
  for (const MemberId member : graph_.neighbours()) {
    if (graph_.quiet_for(member) < limit) continue;
    links.push_back({member, graph_.quiet_for(member), context_.network.host_responds(member)});
  }
  return links;
}

std::string Surveys::failure() const {
  Time last_opening;
  for (const auto& [id, group] : groups_) last_opening = std::max(last_opening, group.opened_at);
  for (const auto& [id, group] : groups_) {
    if (!group.failure() || group.failed_at() < last_opening) continue;
    return "a communicator has failed: " + group.failure()->error.message;
  }
  for (const auto& [member, peer] : liveness_.known_peers()) {
    const Presence presence = peer.state.presence;
    if (presence < Presence::refused || presence == Presence::left ||
        peer.state_since < last_opening)
      continue;
    const Member& dead = context_.members[member];
    return text("rank {} ({}, pid {}) has died, so the next call that needs it will fail", member,
                dead.host_name, dead.pid);
  }
  return "";
}

}  // namespace convoke::membership
