#include <cmath>
#include <nlohmann/json.hpp>

#include "base/types.hpp"
#include "probe/report.hpp"
#include "probe/sites.hpp"
#include "probe/verdict.hpp"

namespace convoke::tool::probe {
namespace {

using Json = nlohmann::ordered_json;

// It rises when a field goes or changes its meaning, but not when one is added.
constexpr int kFormatVersion = 1;

Json json_of(const Rank& rank) {
  return {{"host", rank.host},
          {"host_name", rank.host_name},
          {"numa_node", rank.numa_node < 0 ? Json() : Json(rank.numa_node)},
          {"cipher_bits_per_second", std::llround(rank.cipher_bits_per_second)}};
}

Json json_of(const Survey& survey, const Link& link) {
  return {{"ranks", {link.ranks.first, link.ranks.second}},
          {"transport", kTransportNames[link.transport]},
          {"latency_us", link.microseconds},
          {"bits_per_second",
           {std::llround(link.bits_per_second_out), std::llround(link.bits_per_second_back)}},
          {"estimated", link.is_estimate},
          {"encrypted", link.is_encrypted},
          {"limited_by_cipher", is_limited_by_cipher(survey, link)}};
}

Json json_of(const Warning& warning) {
  return {{"kind", warning.kind}, {"message", warning.message}, {"ranks", warning.ranks}};
}

Json json_of(const Survey& survey, const SlowLink& slow) {
  const auto [a, b] = slow.worst.ranks;
  Json pairs = Json::array();
  for (const Pair pair : slow.pairs) pairs.push_back({pair.first, pair.second});
  Json ways = Json::array();
  for (const Pair way : slow.ways) ways.push_back({{"from", way.first}, {"to", way.second}});
  return {{"hosts", Json::array({survey.ranks[a].host_name, survey.ranks[b].host_name})},
          {"cause", slow.cause == SlowLink::Cause::bandwidth ? "bandwidth" : "latency"},
          {"pairs", pairs},
          {"directions", ways}};
}

Json json_of(Directions slow) {
  return slow.sending == slow.receiving ? "both" : slow.sending ? "sending" : "receiving";
}

}  // namespace

std::string to_json(const Survey& survey) {
  Json json = {{"format_version", kFormatVersion}};
  for (const char* key : {"ranks", "links", "sites", "between_sites", "slow_links", "slow_hosts",
                          "slow_interfaces", "unreachable", "warnings"}) {
    json[key] = Json::array();
  }
  for (const Rank& rank : survey.ranks) json["ranks"].push_back(json_of(rank));
  for (const Link& link : survey.links) json["links"].push_back(json_of(survey, link));
  for (int site = 0; site < std::ssize(survey.site_names); ++site) {
    json["sites"].push_back(
        {{"name", survey.site_names[site]}, {"hosts", host_names_in(survey, site)}});
  }
  for (const auto& [sites, link] : links_between_sites(survey)) {
    json["between_sites"].push_back(
        {{"sites", Json::array({survey.site_names[sites.first], survey.site_names[sites.second]})},
         {"latency_us", link.microseconds},
         {"bits_per_second", std::llround(link.bits_per_second)}});
  }
  for (const SlowLink& slow : survey.slow_links) {
    if (!slow.has_slow_host && !slow.has_slow_interface)
      json["slow_links"].push_back(json_of(survey, slow));
  }
  for (const int host : survey.slow_hosts) {
    json["slow_hosts"].push_back({{"host", host},
                                  {"host_name", survey.host_name(host)},
                                  {"direction", json_of(slow_directions(survey, host))}});
  }
  for (const SlowInterface& slow : survey.slow_interfaces) {
    json["slow_interfaces"].push_back({{"host", slow.host},
                                       {"host_name", survey.host_name(slow.host)},
                                       {"interface", slow.name},
                                       {"direction", json_of(slow.directions)},
                                       {"bits_per_second", std::llround(slow.bits_per_second)}});
  }
  for (const auto [a, b] : survey.unreachable) {
    json["unreachable"].push_back(
        {{"hosts", Json::array({survey.host_name(a), survey.host_name(b)})}});
  }
  for (const Warning& warning : survey.warnings) json["warnings"].push_back(json_of(warning));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace convoke::tool::probe
