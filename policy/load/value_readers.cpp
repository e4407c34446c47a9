#include "policy/load/value_readers.hpp"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "policy/base/ascii.hpp"
#include "policy/base/printable.hpp"
#include "policy/base/unicode.hpp"
#include "policy/match/header_filter.hpp"

namespace holdpoint::policy {
namespace {

template <class Parsed>
std::optional<Parsed> read_parsed(const yaml::Value& value,
                                  const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  auto parsed = Parsed::parse(*text);
  if (parsed) return std::move(*parsed);
  value.report_error(quote_text(*text) + ' ' + parsed.error().message);
  return std::nullopt;
}

}  // namespace

std::optional<std::int64_t> parse_octal(const yaml::Node& node) {
  static const RE2 syntax("0([0-7]+)");
  std::int64_t value = 0;
  const bool is_octal = !node.quoted && node.text.starts_with('0') &&
                        RE2::FullMatch(node.text, syntax, RE2::Octal(&value));
  return is_octal ? std::optional(value) : std::nullopt;
}

std::optional<std::int64_t> read_integer(const yaml::Value& value, std::int64_t min,
                                         std::int64_t max) {
  const auto octal = value ? parse_octal(*value.get_node()) : std::nullopt;
  return octal && *octal >= min && *octal <= max ? octal : value.read_integer(min, max);
}

std::string read_string(const yaml::Value& value) {
  auto text = value.read_nonblank_text().value_or("");
  if (text.empty()) return text;
  // Only yaml-cpp reads `y` and `n` as booleans, and `n` is a common page size parameter.
  const bool is_boolean = text.size() > 1 && value.get_node()->to_boolean();
  if (is_boolean || value.get_node()->is_number()) {
    value.report_error(
        fmt::format("must be text, and {} is a {}; put quotes around it if it is meant as text",
                    text, is_boolean ? "boolean" : "number"));
  }
  return text;
}

std::string read_env(const yaml::Value& value) {
  return value.read_env_name() ? read_string(value) : "";
}

std::string read_matching(const yaml::Value& value, const RE2& syntax,
                          std::string_view expected_syntax) {
  const auto text = value.read_text();
  if (!text || RE2::FullMatch(*text, syntax)) return text.value_or("");
  value.report_error(fmt::format("must be {}, not {}", expected_syntax, quote_text(*text)));
  return {};
}

const RE2& get_rpc_method_syntax() {
  static const RE2 syntax("[A-Za-z*][A-Za-z0-9_/.*]{0,63}");
  return syntax;
}

bool is_word(std::string_view text) {
  const auto code_points = decode_code_points(text);
  return !code_points.empty() && code_points.size() <= 256 &&
         std::ranges::none_of(
             code_points, [](char32_t c) { return is_whitespace(c) || is_control(c) || c == ','; });
}

std::string read_word(const yaml::Value& value) {
  const auto text = value.read_text();
  if (!text || is_word(*text)) return text.value_or("");
  value.report_error("must be 1 to 256 characters with no whitespace or comma, not " +
                     quote_text(*text));
  return {};
}

std::string read_name(const yaml::Value& value) {
  auto text = read_string(value);
  if (has_whitespace(text)) value.report_error(quote_text(text) + " may not contain whitespace");
  return text;
}

std::string read_header_name(const yaml::Value& value, bool allow_holdpoint_prefix) {
  static const RE2 syntax("[A-Za-z0-9-]+");
  auto name = read_matching(value, syntax, "a header's name: letters, digits and -");
  if (is_removed_header(name) &&
      !(allow_holdpoint_prefix && ascii::istarts_with(name, "Holdpoint-"))) {
    value.report_error("may not be " + name + ", which is never forwarded");
  }
  return name;
}

Methods read_methods(const yaml::Value& value, bool star_allowed) {
  Methods methods;
  const auto items = value.read_nonempty_list();
  for (const yaml::Value& item : items) {
    const auto text = item.read_text();
    if (!text) continue;
    const auto name = std::ranges::find_if(
        method_names, [&](auto name_item) { return ascii::iequals(name_item, *text); });
    if (name != method_names.end()) {
      methods = methods | Methods{*parse_method(*name)};
    } else if (*text != "*") {
      item.report_error(
          fmt::format("must be GET, HEAD, POST, PUT, PATCH, DELETE or OPTIONS, not {}{}",
                      quote_text(*text), format_suggestion(*text, method_names)));
    } else if (!star_allowed) {
      value.report_error("of an entry takes no \"*\"; leave the key out to mean every method");
    } else if (items.size() > 1) {
      value.report_error("must be exactly [\"*\"] or a list of methods, not both");
    } else {
      methods = Methods::get_all();
    }
  }
  return methods;
}

std::optional<PathTemplate> read_template(const yaml::Value& value) {
  return read_parsed<PathTemplate>(value, value.read_text());
}

CallField read_call_field(const yaml::Value& value) {
  return read_parsed<CallField>(value, value.read_text()).value_or(CallField{});
}

std::optional<Summary> read_summary(const yaml::Value& value) {
  auto text = value.read_nonblank_text();
  if (text) text = std::string(ascii::trim(*text));
  return read_parsed<Summary>(value, text);
}

yaml::Value get_if_allowed(const yaml::Fields& fields, std::string_view key, bool allowed,
                           std::string_view where) {
  if (allowed) return fields[key];
  fields[key].report_error(fmt::format("belongs only with {}", where));
  return fields[""];
}

yaml::Value require_if(const yaml::Fields& fields, std::string_view key, bool is_required,
                       std::string_view where) {
  if (is_required && !fields.has_key(key)) {
    fields.report_error(fmt::format("needs the key \"{}\", because it has {}", key, where));
  }
  return get_if_allowed(fields, key, is_required, where);
}

}  // namespace holdpoint::policy
