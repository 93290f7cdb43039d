#include "probe/cluster_text.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "probe/json_editor.hpp"
#include "probe/verdict.hpp"

namespace convoke::tool::probe {
namespace {

using Span = JsonEditor::Span;
using Texts = std::vector<std::string>;

std::string joined(const Texts& items) {
  std::string list;
  for (const std::string& item : items) list.append(list.empty() ? "" : ", ").append(item);
  return list;
}

std::string in_quotes(const std::string& name) {
  using Json = nlohmann::json;
  return Json(name).dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string member_text(std::string_view key, const std::string& value) {
  return text("\"{}\": {}", key, value);
}

// Of a measured link, which has both.
std::array<std::pair<std::string_view, std::string>, 2> members_of(LinkSpeed speed) {
  return {{{"gbit_per_second", text("{}", speed.bits_per_second / 1e9)},
           {"latency_microseconds", text("{}", speed.latency_nanoseconds / 1e3)}}};
}

std::string link_text(LinkSpeed speed, Texts members = {}) {
  for (const auto& [key, value] : members_of(speed)) members.push_back(member_text(key, value));
  return text("{{{}}}", joined(members));
}

// Makes the text of one cluster file say what another does.
class Rewriter {
 public:
  Rewriter(const std::string& old_text, const ClusterFile& before, const ClusterFile& after)
      : editor_(old_text), before_(before), after_(after) {}

  std::string rewrite() {
    const Span top = editor_.top();
    Texts added;
    rewrite_hosts(top, added);
    if (const Texts links = rewrite_links(editor_.member(top, "links")); !links.empty()) {
      added.push_back(member_text("links", text("{{{}}}", joined(links))));
    }
    editor_.change_items(top, {}, added);
    return editor_.result();
  }

 private:
  void rewrite_hosts(Span top, Texts& added) {
    Texts names;
    for (size_t host = before_.hosts.size(); host < after_.hosts.size(); ++host) {
      names.push_back(in_quotes(after_.hosts[host]));
    }
    if (names.empty()) return;
    const std::optional<Span> hosts = editor_.member(top, "hosts");
    if (!hosts) {
      added.push_back(member_text("hosts", text("[{}]", joined(names))));
    } else if (editor_.text_of(*hosts).starts_with('"')) {
      editor_.replace(*hosts, text("[{}, {}]", editor_.text_of(*hosts), joined(names)));
    } else {
      editor_.change_items(*hosts, {}, names);
    }
  }

  // Returns the members that need a "links" object, if the file has none.
  Texts rewrite_links(std::optional<Span> links) {
    const auto find = [&](std::string_view key) {
      return links ? editor_.member(*links, key) : std::nullopt;
    };
    Texts added;
    if (after_.default_link != before_.default_link) {
      if (const std::optional<Span> link = find("default")) {
        rewrite_speed(*link, after_.default_link);
      } else {
        added.push_back(member_text("default", link_text(after_.default_link)));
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

}  // namespace

std::string updated_text(const std::string& old_text, const std::string& path,
                         const Survey& survey) try {
  const bool is_new = parse::trim(old_text).empty();
  const ClusterFile before = is_new ? ClusterFile() : parse_cluster_file(old_text, path);
  const ClusterFile after = updated(before, survey);
  std::string new_text = is_new ? to_json(after) : Rewriter(old_text, before, after).rewrite();
  if (parse_cluster_file(new_text, path) != after) refuse("it would not say what was measured");
  return new_text;
} catch (const Error& error) {
  refuse("{} is left as it was: {}", path, error.message);
}

}  // namespace convoke::tool::probe
