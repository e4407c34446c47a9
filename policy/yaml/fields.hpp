#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "policy/yaml/diagnostics.hpp"
#include "policy/yaml/node.hpp"

// Typed access to a parsed file. A reader reports an invalid value and returns an empty result; the
// caller checks the Diagnostics at the end.
//   const Fields root = Value(&document, "the file", diagnostics).read_map({"port", "keys"});
//   config.port = root["port"].read_integer(1, 65535).value_or(8480);
namespace holdpoint::yaml {

class Fields;

// An optional value. If it is absent, every reader returns an empty result and reports no error. A
// YAML null is present, and invalid for every reader. The node and the diagnostics must outlive it.
class Value {
 public:
  // `name` identifies the value in messages.
  Value(const Node* get_node, std::string get_name, Diagnostics& diagnostics)
      : node_(get_node), name_(std::move(get_name)), diagnostics_(&diagnostics) {}

  explicit operator bool() const { return node_ != nullptr; }
  [[nodiscard]] const Node* get_node() const { return node_; }
  [[nodiscard]] const std::string& get_name() const { return name_; }
  [[nodiscard]] Position get_position() const { return node_ != nullptr ? node_->at : Position{}; }
  [[nodiscard]] bool has_kind(Node::Kind kind) const {
    return node_ != nullptr && node_->kind == kind;
  }

  // If the value is present, reports its name followed by `message`, such as "must be an https
  // URL".
  void report_error(std::string_view message) const;

  // Any scalar, as written: a name such as `007` or `no` needs no quotes.
  [[nodiscard]] std::optional<std::string> read_text() const;
  // Text that is not blank.
  [[nodiscard]] std::optional<std::string> read_nonblank_text() const;
  // An invalid name is never echoed, since it may be the secret itself.
  [[nodiscard]] std::optional<std::string> read_env_name() const;
  [[nodiscard]] std::optional<bool> read_boolean() const;
  [[nodiscard]] std::optional<std::int64_t> read_integer(
      std::int64_t min, std::int64_t max = std::numeric_limits<std::int64_t>::max()) const;

  // Returns the index of the text in `names`.
  [[nodiscard]] std::optional<std::size_t> read_choice_index(
      std::span<const std::string_view> names) const;
  template <class Enum>
  [[nodiscard]] std::optional<Enum> read_choice(
      std::initializer_list<std::string_view> names) const {
    const auto index = read_choice_index({names.begin(), names.size()});
    return index ? std::optional(static_cast<Enum>(*index)) : std::nullopt;
  }

  [[nodiscard]] std::vector<Value> read_list() const;
  [[nodiscard]] std::vector<Value> read_nonempty_list() const;    // an empty list is an error
  [[nodiscard]] std::vector<std::string> read_text_list() const;  // a list of non-blank texts

  // Reports each key that is not in `keys`, with a suggestion.
  [[nodiscard]] Fields read_map(std::initializer_list<std::string_view> keys) const;
  [[nodiscard]] Fields read_map(std::span<const std::string_view> keys) const;

  // For a map with arbitrary keys.
  struct Named;
  [[nodiscard]] std::vector<Named> read_members() const;

 private:
  friend class Fields;
  [[nodiscard]] bool expect_kind(Node::Kind kind, std::string_view expected) const;

  const Node* node_;
  std::string name_;
  Diagnostics* diagnostics_;
};

struct Value::Named {
  std::string key;
  Position at;  // of the key
  Value value;
};

// A map whose keys have been validated. If it is absent or not a map, every member is absent.
class Fields {
 public:
  explicit operator bool() const { return static_cast<bool>(map_); }
  [[nodiscard]] Position get_position() const { return map_.get_position(); }
  void report_error(std::string_view message) const { map_.report_error(message); }

  [[nodiscard]] bool has_key(std::string_view key) const;
  [[nodiscard]] Value operator[](std::string_view key) const;
  // As operator[], and reports a missing key if the map is present.
  [[nodiscard]] Value require_key(std::string_view key) const;

 private:
  friend class Value;
  explicit Fields(Value map) : map_(std::move(map)) {}

  Value map_;
};

}  // namespace holdpoint::yaml
