#include "policy/yaml/fields.hpp"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "policy/base/ascii.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/unicode.hpp"

namespace holdpoint::yaml {

void Value::report_error(std::string_view message) const {
  if (node_ != nullptr) diagnostics_->add_message(node_->at, fmt::format("{} {}", name_, message));
}

bool Value::expect_kind(Node::Kind kind, std::string_view expected) const {
  if (node_ == nullptr) return false;
  if (node_->kind == kind) return true;
  if (node_->kind == Node::Kind::null) {
    report_error(fmt::format("has no value; it must be {}", expected));
  } else if (kind == Node::Kind::scalar && node_->kind == Node::Kind::map) {
    report_error(
        fmt::format("must be {}; put quotes around text that has \": \" or braces", expected));
  } else {
    report_error(fmt::format("must be {}", expected));
  }
  return false;
}

std::optional<std::string> Value::read_text() const {
  return expect_kind(Node::Kind::scalar, "text") ? std::optional(node_->text) : std::nullopt;
}

std::optional<std::string> Value::read_nonblank_text() const {
  auto found = read_text();
  if (found && std::ranges::all_of(policy::decode_code_points(*found), policy::is_whitespace)) {
    report_error("must not be blank");
    return std::nullopt;
  }
  return found;
}

std::optional<std::string> Value::read_env_name() const {
  static const RE2 syntax("[A-Za-z_][A-Za-z0-9_]*");
  auto found = read_text();
  if (found && !RE2::FullMatch(*found, syntax)) {
    report_error(
        "must be the name of an environment variable, such as SHOP_URL, and not its value");
    return std::nullopt;
  }
  return found;
}

std::optional<bool> Value::read_boolean() const {
  if (!expect_kind(Node::Kind::scalar, "true or false")) return std::nullopt;
  const auto found = node_->to_boolean();
  if (!found)
    report_error(node_->quoted ? "must be true or false, without quotes" : "must be true or false");
  return found;
}

std::optional<std::int64_t> Value::read_integer(std::int64_t min, std::int64_t max) const {
  if (node_ == nullptr) return std::nullopt;
  const auto found = node_->to_integer();
  if (found && *found >= min && *found <= max) return found;
  const auto expected = max == std::numeric_limits<std::int64_t>::max()
                            ? fmt::format("a whole number, {} or more", min)
                            : fmt::format("a whole number from {} to {}", min, max);
  if (!expect_kind(Node::Kind::scalar, expected)) return std::nullopt;
  std::string_view hint;
  if (!found) hint = "; write digits only, with no leading zero, separator or unit";
  if (node_->quoted) hint = "; write it without quotes";
  report_error(fmt::format("must be {}, not {}{}", expected, quote_text(node_->text), hint));
  return std::nullopt;
}

std::optional<std::size_t> Value::read_choice_index(std::span<const std::string_view> names) const {
  const auto found = read_text();
  if (!found) return std::nullopt;
  const auto match = std::ranges::find(names, *found);
  if (match != names.end()) return static_cast<std::size_t>(match - names.begin());
  report_error(fmt::format("must be one of {}, not {}{}", fmt::join(names, ", "),
                           quote_text(*found), format_suggestion(*found, names)));
  return std::nullopt;
}

std::vector<Value> Value::read_list() const {
  std::vector<Value> items;
  if (!expect_kind(Node::Kind::list, "a list, such as [a, b]")) return items;
  items.reserve(node_->items.size());
  for (const Node& item : node_->items)
    items.emplace_back(&item, "an item of " + name_, *diagnostics_);
  return items;
}

std::vector<Value> Value::read_nonempty_list() const {
  if (has_kind(Node::Kind::list) && node_->items.empty()) report_error("must not be empty");
  return read_list();
}

std::vector<std::string> Value::read_text_list() const {
  std::vector<std::string> found;
  for (const Value& item : read_list()) {
    if (auto item_text = item.read_nonblank_text()) found.push_back(std::move(*item_text));
  }
  return found;
}

Fields Value::read_map(std::initializer_list<std::string_view> keys) const {
  return read_map(std::span(keys.begin(), keys.size()));
}

Fields Value::read_map(std::span<const std::string_view> keys) const {
  if (!expect_kind(Node::Kind::map, "a map of keys and values")) {
    return Fields({nullptr, name_, *diagnostics_});
  }
  for (const Member& member : node_->members) {
    if (std::ranges::find(keys, member.key) != keys.end()) continue;
    auto hint = format_suggestion(member.key, keys);
    if (ascii::parse_integer<std::uint32_t>(member.key)) hint = "; write numbers without commas";
    if (hint.empty()) hint = fmt::format("; {} takes {}", name_, fmt::join(keys, ", "));
    diagnostics_->add_message(member.at, "unknown key " + quote_text(member.key) + hint);
  }
  return Fields(*this);
}

std::vector<Value::Named> Value::read_members() const {
  std::vector<Named> found;
  if (!expect_kind(Node::Kind::map, "a map of keys and values")) return found;
  for (const Member& member : node_->members) {
    found.push_back(
        {member.key, member.at, {&member.value, quote_text(member.key), *diagnostics_}});
  }
  return found;
}

bool Fields::has_key(std::string_view key) const {
  return map_ && map_.node_->find_member(key) != nullptr;
}

Value Fields::operator[](std::string_view key) const {
  return {map_ ? map_.node_->find_member(key) : nullptr, std::string(key), *map_.diagnostics_};
}

Value Fields::require_key(std::string_view key) const {
  if (!has_key(key)) report_error(fmt::format("needs the key \"{}\"", key));
  return (*this)[key];
}

}  // namespace holdpoint::yaml
