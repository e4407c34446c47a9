#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/yaml/position.hpp"

namespace holdpoint::yaml {

struct Member;

// A value with aliases expanded and `<<` applied, so no key of a map repeats.
struct Node {
  enum class Kind : std::uint8_t { null, scalar, list, map };

  Kind kind = Kind::null;
  bool quoted = false;  // a scalar that is always a string: quoted, a block, or !!str
  bool flow = false;    // a list or map written in brackets
  Position at;
  std::string text;             // of a scalar
  std::vector<Node> items;      // of a list
  std::vector<Member> members;  // of a map, in the file's order, merged ones last

  [[nodiscard]] const Node* find_member(std::string_view key) const;
  // For building a tree: makes this a map, and adds the key with a null if it is new.
  Node& get_or_add_member(std::string_view key);

  // The typed value of an unquoted scalar. `3.0` is not an integer, nor is `030`, on which parsers
  // disagree.
  [[nodiscard]] std::optional<bool> to_boolean() const;
  [[nodiscard]] std::optional<std::int64_t> to_integer() const;
  [[nodiscard]] bool is_number() const;  // in JSON's syntax
};

struct Member {
  std::string key;
  Position at;  // of the key
  Node value;
};

// The value as JSON. Numbers keep their text.
std::string to_json(const Node& node);

// The text as a YAML scalar that reads back as that text, in a flow collection too.
std::string to_scalar(std::string_view text);

}  // namespace holdpoint::yaml
