#include <nlohmann/json.hpp>

#include "status/formats.hpp"

namespace convoke::tool {
namespace {

using Json = nlohmann::ordered_json;

// It rises when a field goes or changes its meaning, but not when one is added.
constexpr int kFormatVersion = 1;

Json or_null(const std::string& words) { return words.empty() ? Json() : Json(words); }

Json describe(const status::Rail& rail) {
  const bool is_measured = !rail.interface.empty();
  return {{"transport", kTransportNames[rail.transport]},
          {"interface", or_null(rail.interface)},
          {"bits_per_second", rail.bits_per_second},
          {"round_trip_seconds", is_measured ? Json(seconds_in(rail.round_trip)) : Json()},
          {"retransmitted_share", is_measured ? Json(rail.retransmitted_share) : Json()}};
}

Json describe(const status::RankReport& rank, int number) {
  Json json = {{"rank", number},
               {"host_name", or_null(rank.host_name)},
               {"pid", rank.pid != 0 ? Json(rank.pid) : Json()},
               {"state", state_of(rank)}};
  if (!rank.sample) return json;
  const status::Sample& sample = *rank.sample;
  json.update({{"seconds", seconds_in(sample.span)},
               {"call", or_null(sample.call)},
               {"in_call", sample.is_in_call},
               {"stalled_seconds", seconds_in(sample.stalled_for)},
               {"waiting_for", sample.waiting_for},
               {"calls_per_second", sample.per_second(sample.calls)},
               {"waiting_share", sample.waiting_share()},
               {"computing_share", sample.computing_share()},
               {"rails", Json::array()}});
  for (const status::Rail& rail : status::rails_of(sample)) json["rails"].push_back(describe(rail));
  return json;
}

}  // namespace

std::string to_json(const JobStatus& job) {
  const status::Verdict& verdict = job.verdict;
  Json json = {{"format_version", kFormatVersion},    {"id", job.id},
               {"job", or_null(job.report.job_name)}, {"health", kHealthNames.at(verdict.health)},
               {"verdict", verdict.message},          {"lost_share", verdict.lost_share},
               {"stragglers", verdict.stragglers},    {"waiting_for", verdict.waiting_for},
               {"interfaces", Json::array()},         {"ranks", Json::array()}};
  for (const status::Interface& end : {verdict.interface, verdict.peer_interface}) {
    if (!end.name.empty())
      json["interfaces"].push_back({{"host_name", end.host_name}, {"interface", end.name}});
  }
  for (int rank = 0; rank < job.report.size(); ++rank)
    json["ranks"].push_back(describe(job.report.ranks[rank], rank));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace convoke::tool
