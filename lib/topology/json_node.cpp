#include "topology/json_node.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "topology/strict_json.hpp"

namespace convoke {
namespace {

using Json = nlohmann::json;

// Left to itself, the parser keeps the last of two equal keys.
Json parse_document(std::string_view json) try {
  if (json.starts_with("\xff\xfe") || json.starts_with("\xfe\xff")) {
    refuse("at line 1: the text is UTF-16; save it as UTF-8");
  }
  std::vector<std::set<std::string>> open_objects;
  const auto watch_keys = [&](int /*depth*/, Json::parse_event_t event, const Json& value) {
    if (event == Json::parse_event_t::object_start) open_objects.emplace_back();
    if (event == Json::parse_event_t::object_end) open_objects.pop_back();
    if (event == Json::parse_event_t::key &&
        !open_objects.back().insert(value.get<std::string>()).second) {
      refuse("at {}: the key appears twice in one object", parse::printable(value.dump()));
    }
    return true;
  };
  return Json::parse(to_strict_json(json), watch_keys);
} catch (const Json::exception& error) {
  // "[json.exception.parse_error.101] parse error at line 3, column 9: ..."
  const std::string_view what = error.what();
  const size_t place = what.find("at line");
  refuse("{}",
         parse::printable(what.substr(place != what.npos ? place : what.find("] ") + 2), 300));
}

}  // namespace

JsonNode::JsonNode(std::shared_ptr<const Json> json, std::string place)
    : json_(std::move(json)), place_(std::move(place)) {}

JsonNode JsonNode::parse(std::string_view json) {
  return {std::make_shared<const Json>(parse_document(json)), ""};
}

void JsonNode::reject(std::string_view cause) const {
  refuse("at {}: {}", place_.empty() ? "the top level" : place_, cause);
}

void JsonNode::expect(bool holds, std::string_view what) const {
  if (holds) return;
  const std::string found = json_->is_array()    ? "a list"
                            : json_->is_object() ? "an object"
                                                 : parse::printable(json_->dump(), 60);
  reject(text("expected {}, but found {}", what, found));
}

std::optional<JsonNode> JsonNode::find(const std::string& key) const {
  expect(json_->is_object(), "an object");
  if (!json_->contains(key)) return std::nullopt;
  return JsonNode({json_, &json_->at(key)}, place_.empty() ? key : text("{}.{}", place_, key));
}

JsonNode JsonNode::operator[](const std::string& key) const {
  if (const std::optional<JsonNode> member = find(key)) return *member;
  reject(text("\"{}\" is missing", key));
}

void JsonNode::allow_only(std::initializer_list<std::string_view> keys) const {
  expect(json_->is_object(), "an object");
  for (const auto& member : json_->items()) {
    if (std::ranges::count(keys, member.key()) > 0) continue;
    std::string known;
    for (const std::string_view key : keys) known += text("{}{}", known.empty() ? "" : ", ", key);
    reject(text("unknown key \"{}\"; the keys are {}", parse::printable(member.key()), known));
  }
}

std::vector<JsonNode> JsonNode::elements() const {
  expect(json_->is_array(), "a list");
  std::vector<JsonNode> nodes;
  for (const Json& element : *json_) {
    nodes.push_back({{json_, &element}, text("{}[{}]", place_, nodes.size())});
  }
  return nodes;
}

std::vector<JsonNode> JsonNode::strings() const {
  return json_->is_string() ? std::vector{*this} : elements();
}

const std::string& JsonNode::string() const {
  expect(json_->is_string(), "a name in quotes");
  return json_->get_ref<const std::string&>();
}

std::string JsonNode::name() const {
  std::string name(parse::trim(string()));
  expect(!name.empty() && name == parse::printable(name, 255), "a name");
  return name;
}

double JsonNode::number(double least, double most) const {
  expect(json_->is_number() && json_->get<double>() >= least && json_->get<double>() <= most,
         text("a number from {} to {}", least, most));
  return json_->get<double>();
}

int JsonNode::count() const {
  const double value = number(1, 1e6);
  expect(value == std::floor(value), "a whole number");
  return static_cast<int>(value);
}

}  // namespace convoke
