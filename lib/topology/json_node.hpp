// Reads a JSON document that a person wrote, with errors that give the place and the cause.
#pragma once

#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace convoke {

// A value, and its place in the document. A method throws an Error if the value is of another kind.
class JsonNode {
 public:
  // The text may have comments and trailing commas, but no key twice in one object.
  static JsonNode parse(std::string_view json);

  [[noreturn]] void reject(std::string_view cause) const;
  void expect(bool holds, std::string_view what) const;

  std::optional<JsonNode> find(const std::string& key) const;
  JsonNode operator[](const std::string& key) const;
  void allow_only(std::initializer_list<std::string_view> keys) const;

  std::vector<JsonNode> elements() const;
  std::vector<JsonNode> strings() const;  // a lone string stands for a list of one

  const std::string& string() const;
  std::string name() const;  // a short, printable string, without the spaces around it
  double number(double least, double most) const;
  int count() const;

 private:
  JsonNode(std::shared_ptr<const nlohmann::json> json, std::string place);

  std::shared_ptr<const nlohmann::json> json_;  // keeps the whole document alive
  std::string place_;
};

}  // namespace convoke
