#include "policy/yaml/node.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <charconv>

#include "policy/base/ascii.hpp"
#include "policy/base/json_writer.hpp"

namespace holdpoint::yaml {
namespace {

void write_json(const Node& node, JsonWriter& json) {
  switch (node.kind) {
    case Node::Kind::null:
      json.write_null();
      break;
    case Node::Kind::scalar:
      // `no` and `y` remain strings, since in data they are usually a country code or a coordinate.
      if (node.is_number()) {
        json.write_raw(node.text);
      } else if (node.to_boolean() && node.text.size() > 3) {
        json.write_value(node.to_boolean() == true);
      } else {
        json.write_value(node.text);
      }
      break;
    case Node::Kind::list:
      json.begin_array();
      for (const Node& item : node.items) write_json(item, json);
      json.end_array();
      break;
    case Node::Kind::map:
      json.begin_object();
      for (const Member& member : node.members)
        write_json(member.value, json.write_key(member.key));
      json.end_object();
      break;
  }
}

std::optional<bool> parse_boolean_word(std::string_view text) {
  for (const std::string_view word : {"true", "yes", "on", "y"}) {
    if (ascii::iequals(text, word)) return true;
  }
  for (const std::string_view word : {"false", "no", "off", "n"}) {
    if (ascii::iequals(text, word)) return false;
  }
  return std::nullopt;
}

}  // namespace

const Node* Node::find_member(std::string_view key) const {
  const auto found = std::ranges::find(members, key, &Member::key);
  return found == members.end() ? nullptr : &found->value;
}

Node& Node::get_or_add_member(std::string_view key) {
  kind = Kind::map;
  const auto found = std::ranges::find(members, key, &Member::key);
  return found != members.end() ? found->value
                                : members.emplace_back(Member{std::string(key)}).value;
}

std::optional<bool> Node::to_boolean() const {
  return kind == Kind::scalar && !quoted ? parse_boolean_word(text) : std::nullopt;
}

std::optional<std::int64_t> Node::to_integer() const {
  static const RE2 syntax("[-+]?(?:0|[1-9][0-9]*)|0x[0-9a-fA-F]+");
  if (kind != Kind::scalar || quoted || !RE2::FullMatch(text, syntax)) return std::nullopt;
  const bool hex = text.starts_with("0x");
  const char* first = text.data() + (hex ? 2 : static_cast<int>(text.starts_with('+')));
  std::int64_t value = 0;
  const auto read = std::from_chars(first, text.data() + text.size(), value, hex ? 16 : 10);
  return read.ec == std::errc{} ? std::optional(value) : std::nullopt;
}

bool Node::is_number() const {
  static const RE2 syntax(R"(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)");
  return kind == Kind::scalar && !quoted && RE2::FullMatch(text, syntax);
}

std::string to_json(const Node& node) {
  std::string out;
  JsonWriter json(out);
  write_json(node, json);
  return out;
}

std::string to_scalar(std::string_view text) {
  static const RE2 plain("[A-Za-z_/][A-Za-z0-9_/.-]*");
  std::string out(text);
  if (RE2::FullMatch(out, plain) && !parse_boolean_word(text) && !ascii::iequals(text, "null")) {
    return out;
  }
  out.clear();
  JsonWriter(out).write_value(text);
  return out;
}

}  // namespace holdpoint::yaml
