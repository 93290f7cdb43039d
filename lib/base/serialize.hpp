// Encodes a struct from one list of its fields, in wire order, which serves both directions:
//
//   void fields(auto& io) { io(key, value); }
#pragma once

#include <array>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "base/time.hpp"
#include "base/wire.hpp"

namespace convoke {

// The default schema. Another can list the fields of types that lack that member, or check what is
// read.
struct PlainSchema {
  static void fields(auto& io, auto& value) { value.fields(io); }
  void check(const auto& /*value*/) const {}
};

template <class Schema>
class FieldWriter {
 public:
  void operator()(const auto&... values) { (write(values), ...); }

  WireWriter wire;

 private:
  template <class T>
  void write(const T& value) {
    if constexpr (WireScalar<T>) {
      wire.put(value);
    } else {
      Schema::fields(*this, const_cast<T&>(value));
    }
  }
  void write(bool value) { wire.put<uint8_t>(value ? 1 : 0); }
  void write(Duration value) { wire.put<int64_t>(std::chrono::nanoseconds(value).count()); }
  void write(const std::string& value) { wire.put_string(value); }

  template <class T, size_t Size>
  void write(const std::array<T, Size>& values) {
    for (const T& value : values) write(value);
  }

  template <class T>
  void write(const std::vector<T>& values) {
    wire.put(static_cast<uint32_t>(values.size()));
    for (const T& value : values) write(value);
  }

  template <class Key, class Value>
  void write(const std::map<Key, Value>& entries) {
    wire.put(static_cast<uint32_t>(entries.size()));
    for (const auto& [key, value] : entries) (*this)(key, value);
  }

  template <class T>
  void write(const std::optional<T>& value) {
    write(value.has_value());
    if (value) write(*value);
  }

  template <class... Kinds>
  void write(const std::variant<Kinds...>& value) {
    wire.put(static_cast<uint8_t>(value.index()));
    std::visit(*this, value);
  }
};

// Containers grow as their elements arrive, so a false count allocates nothing.
template <class Schema>
class FieldReader {
 public:
  FieldReader(WireReader& wire, Schema schema) : wire_(wire), schema_(schema) {}

  void operator()(auto&... values) { ((read(values), schema_.check(values)), ...); }

 private:
  template <class T>
  void read(T& value) {
    if constexpr (WireScalar<T>) {
      value = wire_.get<T>();
    } else {
      Schema::fields(*this, value);
    }
  }
  void read(bool& value) { value = wire_.get<uint8_t>() != 0; }
  void read(Duration& value) { value = std::chrono::nanoseconds(wire_.get<int64_t>()); }
  void read(std::string& value) { value = wire_.get_string(); }

  template <class T, size_t Size>
  void read(std::array<T, Size>& values) {
    for (T& value : values) (*this)(value);
  }

  template <class T>
  void read(std::vector<T>& values) {
    for (auto count = wire_.get<uint32_t>(); count > 0; --count) (*this)(values.emplace_back());
  }

  template <class Key, class Value>
  void read(std::map<Key, Value>& entries) {
    for (auto count = wire_.get<uint32_t>(); count > 0; --count) {
      Key key;
      (*this)(key);
      (*this)(entries[key]);
    }
  }

  template <class T>
  void read(std::optional<T>& value) {
    if (wire_.get<uint8_t>() != 0) (*this)(value.emplace(T{}));
  }

  template <class... Kinds>
  void read(std::variant<Kinds...>& value) {
    const auto index = wire_.get<uint8_t>();
    if (index >= sizeof...(Kinds))
      fail(CONVOKE_ERROR_SYSTEM, "a peer's message holds an unknown kind");
    uint8_t candidate = 0;
    ((candidate++ == index ? (*this)(value.template emplace<Kinds>()) : void()), ...);
  }

  WireReader& wire_;
  Schema schema_;
};

std::string serialize(const auto&... values) {
  FieldWriter<PlainSchema> write;
  write(values...);
  return write.wire.bytes();
}

// These throw if the bytes are cut short, and ignore any that are left over.
void deserialize_into(std::string_view bytes, auto&... values) {
  WireReader wire(bytes);
  FieldReader(wire, PlainSchema())(values...);
}

template <class T>
T deserialize(std::string_view bytes) {
  T value{};
  deserialize_into(bytes, value);
  return value;
}

}  // namespace convoke
