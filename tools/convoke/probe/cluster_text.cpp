#include "probe/cluster_text.hpp"

#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "display/words.hpp"
#include "probe/cluster_update.hpp"
#include "probe/json_editor.hpp"

namespace convoke::tool::probe {
namespace {

using Span = JsonEditor::Span;
using Texts = std::vector<std::string>;

std::string in_quotes(const std::string& name) {
  using Json = nlohmann::json;
  return Json(name).dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string member_text(std::string_view key, const std::string& value) {
  return text("\"{}\": {}", key, value);
}

// The JSON members of a measured link.
std::array<std::pair<std::string_view, std::string>, 2> members_of(LinkSpeed speed) {
  return {{{"gbit_per_second", text("{}", speed.bits_per_second / 1e9)},
           {"latency_microseconds", text("{}", speed.latency_nanoseconds / 1e3)}}};
}

std::string link_text(LinkSpeed speed, Texts members = {}) {
  for (const auto& [key, value] : members_of(speed)) members.push_back(member_text(key, value));
  return text("{{{}}}", joined(members));
}

// Edits the text of the file `before`, so that it says what `after` does.
class Rewriter {
 public:
  Rewriter(const std::string& old_text, const ClusterFile& before, const ClusterFile& after)
      : editor_(old_text), before_(before), after_(after) {}

  std::string rewrite() {
    const Span top = editor_.top();
    Texts added;
    rewrite_hosts(top, added);
    rewrite_sites(top, added);
    if (const Texts links = rewrite_links(editor_.member(top, "links")); !links.empty()) {
      added.push_back(member_text("links", text("{{{}}}", joined(links))));
    }
    editor_.change_items(top, {}, added);
    return editor_.result();
  }

 private:
  void rewrite_hosts(Span top, Texts& added) {
    std::vector<int> new_hosts(after_.hosts.size() - before_.hosts.size());
    std::iota(new_hosts.begin(), new_hosts.end(), before_.hosts.size());
    if (new_hosts.empty()) return;
    const std::optional<Span> hosts = editor_.member(top, "hosts");
    const bool sites_name_them = !before_.hosts.empty() && (!hosts || is_empty_list(*hosts));
    if (sites_name_them) return;
    if (hosts) return extend_host_list(*hosts, new_hosts);
    added.push_back(member_text("hosts", text("[{}]", joined(names_of(new_hosts)))));
  }

  void rewrite_sites(Span top, Texts& added) {
    Texts new_sites;
    for (const auto& [name, hosts] : std::span(after_.sites).subspan(before_.sites.size())) {
      new_sites.push_back(
          text(R"({{"name": {}, "hosts": [{}]}})", in_quotes(name), joined(names_of(hosts))));
    }
    const std::optional<Span> sites = editor_.member(top, "sites");
    if (!sites) {
      if (!new_sites.empty())
        added.push_back(member_text("sites", text("[{}]", joined(new_sites))));
      return;
    }
    const std::vector<Span> spans = editor_.items(*sites);
    for (size_t i = 0; i < spans.size(); ++i) {
      const auto new_hosts =
          std::span(after_.sites[i].hosts).subspan(before_.sites[i].hosts.size());
      if (new_hosts.empty()) continue;
      if (const auto hosts = editor_.member(spans[i], "hosts")) extend_host_list(*hosts, new_hosts);
    }
    editor_.change_items(*sites, {}, new_sites);
  }

  bool is_string(Span value) const { return editor_.text_of(value).starts_with('"'); }
  bool is_empty_list(Span value) const { return !is_string(value) && editor_.items(value).empty(); }

  void extend_host_list(Span list, std::span<const int> hosts) {
    if (!is_string(list)) return editor_.change_items(list, {}, names_of(hosts));
    editor_.replace(list, text("[{}, {}]", editor_.text_of(list), joined(names_of(hosts))));
  }

  Texts names_of(std::span<const int> hosts) const {
    Texts names;
    for (const int host : hosts) names.push_back(in_quotes(after_.hosts[host]));
    return names;
  }

  // Returns the members that need a "links" object, if the file has none.
  Texts rewrite_links(std::optional<Span> links) {
    const auto find = [&](std::string_view key) {
      return links ? editor_.member(*links, key) : std::nullopt;
    };
    Texts added;
    for (const auto& [key, speed] : {std::pair{"default", &ClusterFile::default_link},
                                     std::pair{"between_sites", &ClusterFile::between_sites}}) {
      if (after_.*speed == before_.*speed) continue;
      if (const std::optional<Span> link = find(key)) {
        rewrite_speed(*link, after_.*speed);
      } else {
        added.push_back(member_text(key, link_text(after_.*speed)));
      }
    }
    if (const std::optional<Span> pairs = find("pairs")) {
      rewrite_pairs(*pairs);
    } else if (!after_.pairs.empty()) {
      added.push_back(member_text("pairs", text("[{}]", joined(pair_texts(0)))));
    }
    if (links) editor_.change_items(*links, {}, std::exchange(added, {}));
    return added;
  }

  // The old pairs that remain come first, in their old order.
  void rewrite_pairs(Span list) {
    const std::vector<Span> spans = editor_.items(list);
    std::vector<size_t> removed;
    size_t kept = 0;
    for (size_t i = 0; i < spans.size(); ++i) {
      const ClusterFile::Pair& old = before_.pairs[i];
      const ClusterFile::Pair* next = kept < after_.pairs.size() ? &after_.pairs[kept] : nullptr;
      if (next == nullptr || next->first != old.first || next->second != old.second) {
        removed.push_back(i);
        continue;
      }
      if (next->speed != old.speed) rewrite_speed(spans[i], next->speed);
      ++kept;
    }
    editor_.change_items(list, removed, pair_texts(kept));
  }

  void rewrite_speed(Span link, LinkSpeed speed) {
    Texts added;
    for (const auto& [key, value] : members_of(speed)) {
      if (const std::optional<Span> number = editor_.member(link, key)) {
        editor_.replace(*number, value);
      } else {
        added.push_back(member_text(key, value));
      }
    }
    editor_.change_items(link, {}, added);
  }

  Texts pair_texts(size_t first) const {
    Texts pairs;
    for (const ClusterFile::Pair& pair : std::span(after_.pairs).subspan(first)) {
      const std::string hosts = text("[{}, {}]", in_quotes(after_.hosts[pair.first]),
                                     in_quotes(after_.hosts[pair.second]));
      pairs.push_back(link_text(pair.speed, {member_text("hosts", hosts)}));
    }
    return pairs;
  }

  JsonEditor editor_;
  const ClusterFile& before_;
  const ClusterFile& after_;
};

// The order of the hosts is ignored, since a file numbers them as it first names them, which may be
// site by site.
bool say_the_same(const ClusterFile& a, const ClusterFile& b) {
  const auto plain = [](const ClusterFile& cluster) {
    nlohmann::json json = nlohmann::json::parse(to_json(cluster));
    std::sort(json["hosts"].begin(), json["hosts"].end());
    return json;
  };
  return plain(a) == plain(b);
}

[[noreturn]] void leave_alone(const std::string& path, const Error& error) {
  refuse("{} is left as it was: {}", path, error.message);
}

}  // namespace

ClusterFile old_cluster(const std::string& old_text, const std::string& path) try {
  return parse::trim(old_text).empty() ? ClusterFile() : parse_cluster_file(old_text, path);
} catch (const Error& error) {
  leave_alone(path, error);
}

std::string updated_text(const std::string& old_text, const std::string& path,
                         const Survey& survey) {
  const ClusterFile before = old_cluster(old_text, path);
  try {
    const ClusterFile after = updated(before, survey);
    std::string new_text = parse::trim(old_text).empty()
                               ? to_json(after)
                               : Rewriter(old_text, before, after).rewrite();
    if (!say_the_same(parse_cluster_file(new_text, path), after)) {
      refuse("it would not say what was measured");
    }
    return new_text;
  } catch (const Error& error) {
    leave_alone(path, error);
  }
}

}  // namespace convoke::tool::probe
